<!-- Dimensions, joint ranges and gears are those of the Humanoid task in IsaacGymEnvs, whose body
     descends from the DeepMind Control Suite's humanoid. -->
<mujoco model="humanoid">
  <compiler angle="degree"/>
  <option timestep="0.0083" integrator="implicitfast" iterations="10" ls_iterations="20"/>
  <default>
    <geom type="capsule" density="1000" condim="1" rgba="0.85 0.45 0.2 1"/>
    <motor ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <!-- Friction acts at the floor only; the body's contacts with itself are frictionless. -->
    <geom name="floor" type="plane" size="0 0 1" condim="3" friction="1"/>
    <body name="torso" pos="0 0 1.34">
      <freejoint/>
      <geom fromto="0 -0.07 0 0 0.07 0" size="0.07"/>
      <geom fromto="-0.01 -0.06 -0.12 -0.01 0.06 -0.12" size="0.06"/>
      <geom type="sphere" pos="0 0 0.19" size="0.09"/>
      <body name="waist" pos="-0.01 0 -0.26">
        <joint name="abdomen_z" pos="0 0 0.065" axis="0 0 1" range="-45 45" damping="5" stiffness="20" armature="0.02"/>
        <joint name="abdomen_y" pos="0 0 0.065" axis="0 1 0" range="-75 30" damping="5" stiffness="20" armature="0.01"/>
        <geom fromto="0 -0.06 0 0 0.06 0" size="0.06"/>
        <body name="pelvis" pos="0 0 -0.165">
          <joint name="abdomen_x" pos="0 0 0.1" axis="1 0 0" range="-35 35" damping="5" stiffness="10" armature="0.01"/>
          <geom fromto="-0.02 -0.07 0 -0.02 0.07 0" size="0.09"/>
          <body name="right_thigh" pos="0 -0.1 -0.04">
            <joint name="right_hip_x" axis="1 0 0" range="-45 15" damping="5" stiffness="10" armature="0.01"/>
            <joint name="right_hip_z" axis="0 0 1" range="-60 35" damping="5" stiffness="10" armature="0.01"/>
            <joint name="right_hip_y" axis="0 1 0" range="-120 45" damping="5" stiffness="20" armature="0.01"/>
            <geom fromto="0 0 0 0 0.01 -0.34" size="0.06"/>
            <body name="right_shin" pos="0 0.01 -0.403">
              <joint name="right_knee" pos="0 0 0.02" axis="0 -1 0" range="-160 2" damping="0.1" stiffness="5" armature="0.007"/>
              <geom fromto="0 0 0 0 0 -0.3" size="0.049"/>
              <body name="right_foot" pos="0 0 -0.39">
                <joint name="right_ankle_y" pos="0 0 0.08" axis="0 1 0" range="-50 50" damping="1" stiffness="2" armature="0.006"/>
                <joint name="right_ankle_x" pos="0 0 0.08" axis="1 0 0.5" range="-50 50" damping="1" stiffness="2" armature="0.006"/>
                <geom fromto="-0.07 -0.02 0 0.14 -0.04 0" size="0.027"/>
                <geom fromto="-0.07 0 0 0.14 0.02 0" size="0.027"/>
                <site name="right_foot"/>
              </body>
            </body>
          </body>
          <body name="left_thigh" pos="0 0.1 -0.04">
            <joint name="left_hip_x" axis="-1 0 0" range="-45 15" damping="5" stiffness="10" armature="0.01"/>
            <joint name="left_hip_z" axis="0 0 -1" range="-60 35" damping="5" stiffness="10" armature="0.01"/>
            <joint name="left_hip_y" axis="0 1 0" range="-120 45" damping="5" stiffness="20" armature="0.01"/>
            <geom fromto="0 0 0 0 -0.01 -0.34" size="0.06"/>
            <body name="left_shin" pos="0 -0.01 -0.403">
              <joint name="left_knee" pos="0 0 0.02" axis="0 -1 0" range="-160 2" damping="0.1" stiffness="5" armature="0.007"/>
              <geom fromto="0 0 0 0 0 -0.3" size="0.049"/>
              <body name="left_foot" pos="0 0 -0.39">
                <joint name="left_ankle_y" pos="0 0 0.08" axis="0 1 0" range="-50 50" damping="1" stiffness="2" armature="0.006"/>
                <joint name="left_ankle_x" pos="0 0 0.08" axis="1 0 0.5" range="-50 50" damping="1" stiffness="2" armature="0.006"/>
                <geom fromto="-0.07 0.02 0 0.14 0.04 0" size="0.027"/>
                <geom fromto="-0.07 0 0 0.14 -0.02 0" size="0.027"/>
                <site name="left_foot"/>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_upper_arm" pos="0 -0.17 0.06">
        <joint name="right_shoulder1" axis="2 1 1" range="-90 70" damping="5" stiffness="10" armature="0.01"/>
        <joint name="right_shoulder2" axis="0 -1 1" range="-90 70" damping="5" stiffness="10" armature="0.01"/>
        <geom fromto="0 0 0 0.16 -0.16 -0.16" size="0.04"/>
        <body name="right_lower_arm" pos="0.18 -0.18 -0.18">
          <joint name="right_elbow" axis="0 -1 1" range="-90 50" damping="1" stiffness="2" armature="0.006"/>
          <geom fromto="0.01 0.01 0.01 0.17 0.17 0.17" size="0.031"/>
          <geom type="sphere" pos="0.18 0.18 0.18" size="0.04"/>
        </body>
      </body>
      <body name="left_upper_arm" pos="0 0.17 0.06">
        <joint name="left_shoulder1" axis="-2 1 -1" range="-90 70" damping="5" stiffness="10" armature="0.01"/>
        <joint name="left_shoulder2" axis="0 -1 -1" range="-90 70" damping="5" stiffness="10" armature="0.01"/>
        <geom fromto="0 0 0 0.16 0.16 -0.16" size="0.04"/>
        <body name="left_lower_arm" pos="0.18 0.18 -0.18">
          <joint name="left_elbow" axis="0 -1 -1" range="-90 50" damping="1" stiffness="2" armature="0.006"/>
          <geom fromto="0.01 -0.01 0.01 0.17 -0.17 0.17" size="0.031"/>
          <geom type="sphere" pos="0.18 -0.18 0.18" size="0.04"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="abdomen_z" gear="67.5"/>
    <motor joint="abdomen_y" gear="67.5"/>
    <motor joint="abdomen_x" gear="67.5"/>
    <motor joint="right_hip_x" gear="45"/>
    <motor joint="right_hip_z" gear="45"/>
    <motor joint="right_hip_y" gear="135"/>
    <motor joint="right_knee" gear="90"/>
    <motor joint="right_ankle_y" gear="22.5"/>
    <motor joint="right_ankle_x" gear="22.5"/>
    <motor joint="left_hip_x" gear="45"/>
    <motor joint="left_hip_z" gear="45"/>
    <motor joint="left_hip_y" gear="135"/>
    <motor joint="left_knee" gear="90"/>
    <motor joint="left_ankle_y" gear="22.5"/>
    <motor joint="left_ankle_x" gear="22.5"/>
    <motor joint="right_shoulder1" gear="67.5"/>
    <motor joint="right_shoulder2" gear="67.5"/>
    <motor joint="right_elbow" gear="45"/>
    <motor joint="left_shoulder1" gear="67.5"/>
    <motor joint="left_shoulder2" gear="67.5"/>
    <motor joint="left_elbow" gear="45"/>
  </actuator>
  <sensor>
    <jointactuatorfrc joint="abdomen_z"/>
    <jointactuatorfrc joint="abdomen_y"/>
    <jointactuatorfrc joint="abdomen_x"/>
    <jointactuatorfrc joint="right_hip_x"/>
    <jointactuatorfrc joint="right_hip_z"/>
    <jointactuatorfrc joint="right_hip_y"/>
    <jointactuatorfrc joint="right_knee"/>
    <jointactuatorfrc joint="right_ankle_y"/>
    <jointactuatorfrc joint="right_ankle_x"/>
    <jointactuatorfrc joint="left_hip_x"/>
    <jointactuatorfrc joint="left_hip_z"/>
    <jointactuatorfrc joint="left_hip_y"/>
    <jointactuatorfrc joint="left_knee"/>
    <jointactuatorfrc joint="left_ankle_y"/>
    <jointactuatorfrc joint="left_ankle_x"/>
    <jointactuatorfrc joint="right_shoulder1"/>
    <jointactuatorfrc joint="right_shoulder2"/>
    <jointactuatorfrc joint="right_elbow"/>
    <jointactuatorfrc joint="left_shoulder1"/>
    <jointactuatorfrc joint="left_shoulder2"/>
    <jointactuatorfrc joint="left_elbow"/>
    <force site="right_foot"/>
    <torque site="right_foot"/>
    <force site="left_foot"/>
    <torque site="left_foot"/>
  </sensor>
</mujoco>
