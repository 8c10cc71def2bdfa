<!-- Dimensions, density, joint ranges and gears are those of the Ant task in IsaacGymEnvs. -->
<mujoco model="ant">
  <compiler angle="degree"/>
  <option timestep="0.0083" integrator="implicitfast" iterations="10" ls_iterations="20"/>
  <default>
    <joint type="hinge" armature="0.01" damping="0.1"/>
    <!-- The body collides with the floor only. MuJoCo takes the larger friction of a pair, so the
         body has that of Isaac Gym's ground. -->
    <geom type="capsule" size="0.08" density="5" friction="1 0.1 0.1" margin="0.01" condim="3"
          contype="1" conaffinity="0" rgba="0.85 0.45 0.2 1"/>
    <motor gear="15" ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="0" conaffinity="1" friction="1 0.1 0.1" margin="0"/>
    <body name="torso" pos="0 0 0.44">
      <freejoint/>
      <geom type="sphere" size="0.25"/>

      <geom fromto="0 0 0 0.2 0.2 0"/>
      <body name="front_left_leg" pos="0.2 0.2 0">
        <joint name="front_left_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 0.2 0.2 0"/>
        <body name="front_left_foot" pos="0.2 0.2 0">
          <joint name="front_left_ankle" axis="-1 1 0" range="30 100"/>
          <geom fromto="0 0 0 0.4 0.4 0"/>
          <site name="front_left_foot"/>
        </body>
      </body>

      <geom fromto="0 0 0 -0.2 0.2 0"/>
      <body name="back_left_leg" pos="-0.2 0.2 0">
        <joint name="back_left_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 -0.2 0.2 0"/>
        <body name="back_left_foot" pos="-0.2 0.2 0">
          <joint name="back_left_ankle" axis="1 1 0" range="-100 -30"/>
          <geom fromto="0 0 0 -0.4 0.4 0"/>
          <site name="back_left_foot"/>
        </body>
      </body>

      <geom fromto="0 0 0 -0.2 -0.2 0"/>
      <body name="back_right_leg" pos="-0.2 -0.2 0">
        <joint name="back_right_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 -0.2 -0.2 0"/>
        <body name="back_right_foot" pos="-0.2 -0.2 0">
          <joint name="back_right_ankle" axis="-1 1 0" range="-100 -30"/>
          <geom fromto="0 0 0 -0.4 -0.4 0"/>
          <site name="back_right_foot"/>
        </body>
      </body>

      <geom fromto="0 0 0 0.2 -0.2 0"/>
      <body name="front_right_leg" pos="0.2 -0.2 0">
        <joint name="front_right_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 0.2 -0.2 0"/>
        <body name="front_right_foot" pos="0.2 -0.2 0">
          <joint name="front_right_ankle" axis="1 1 0" range="30 100"/>
          <geom fromto="0 0 0 0.4 -0.4 0"/>
          <site name="front_right_foot"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="front_left_hip"/>
    <motor joint="front_left_ankle"/>
    <motor joint="back_left_hip"/>
    <motor joint="back_left_ankle"/>
    <motor joint="back_right_hip"/>
    <motor joint="back_right_ankle"/>
    <motor joint="front_right_hip"/>
    <motor joint="front_right_ankle"/>
  </actuator>
  <sensor>
    <force site="front_left_foot"/>
    <torque site="front_left_foot"/>
    <force site="back_left_foot"/>
    <torque site="back_left_foot"/>
    <force site="back_right_foot"/>
    <torque site="back_right_foot"/>
    <force site="front_right_foot"/>
    <torque site="front_right_foot"/>
  </sensor>
</mujoco>
