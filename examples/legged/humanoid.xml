<!-- A humanoid of 1.2 m with torque motors, no keyframe and no floor, for task=Velocity. -->
<mujoco model="humanoid">
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.05"/>
    <geom type="capsule" contype="1" conaffinity="0" rgba="0.2 0.25 0.3 1"/>
    <default class="shell"><geom rgba="0.9 0.6 0.15 1"/></default>
    <default class="hip"><geom type="sphere" size="0.045" mass="0.8"/></default>
    <default class="thigh">
      <geom size="0.045" fromto="0 0 -0.05 0 0 -0.24" mass="1.8" rgba="0.9 0.6 0.15 1"/>
    </default>
    <default class="shin"><geom size="0.033" fromto="0 0 0 0 0 -0.25" mass="1.3" conaffinity="1"/></default>
    <default class="ankle"><geom type="sphere" size="0.025" mass="0.15" contype="0"/></default>
    <default class="foot">
      <geom type="box" size="0.095 0.04 0.012" pos="0.025 0 -0.033" mass="0.45" conaffinity="1"/>
    </default>
    <default class="upper_arm">
      <geom size="0.03" fromto="0 0 0 0 0 -0.18" mass="0.8" rgba="0.9 0.6 0.15 1"/>
    </default>
    <default class="forearm"><geom size="0.025" fromto="0 0 0 0.13 0 -0.13" mass="0.5"/></default>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.665">
      <freejoint/>
      <geom size="0.06" fromto="0 -0.05 0.02 0 0.05 0.02" mass="3"/>
      <geom class="shell" type="box" size="0.065 0.115 0.14" pos="0 0 0.22" mass="8"/>
      <geom type="sphere" size="0.075" pos="0.01 0 0.45" mass="1.2"/>
      <body name="left_hip" pos="0 0.095 -0.06">
        <joint name="left_hip_pitch" range="-120 60"/>
        <joint name="left_hip_roll" axis="1 0 0" range="-25 60"/>
        <geom class="hip"/>
        <body name="left_thigh">
          <joint name="left_hip_yaw" axis="0 0 1" range="-60 60"/>
          <geom class="thigh"/>
          <body name="left_shin" pos="0 0 -0.28">
            <joint name="left_knee" range="0 140"/>
            <geom class="shin"/>
            <body name="left_ankle" pos="0 0 -0.28">
              <joint name="left_ankle_pitch" range="-55 35"/>
              <geom class="ankle"/>
              <body name="left_foot">
                <joint name="left_ankle_roll" axis="1 0 0" range="-25 25"/>
                <geom name="left_foot" class="foot"/>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip" pos="0 -0.095 -0.06">
        <joint name="right_hip_pitch" range="-120 60"/>
        <joint name="right_hip_roll" axis="1 0 0" range="-60 25"/>
        <geom class="hip"/>
        <body name="right_thigh">
          <joint name="right_hip_yaw" axis="0 0 1" range="-60 60"/>
          <geom class="thigh"/>
          <body name="right_shin" pos="0 0 -0.28">
            <joint name="right_knee" range="0 140"/>
            <geom class="shin"/>
            <body name="right_ankle" pos="0 0 -0.28">
              <joint name="right_ankle_pitch" range="-55 35"/>
              <geom class="ankle"/>
              <body name="right_foot">
                <joint name="right_ankle_roll" axis="1 0 0" range="-25 25"/>
                <geom name="right_foot" class="foot"/>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="left_upper_arm" pos="0 0.17 0.32">
        <joint name="left_shoulder_pitch" range="-170 60"/>
        <joint name="left_shoulder_roll" axis="1 0 0" range="-15 150"/>
        <geom class="upper_arm"/>
        <body name="left_forearm" pos="0 0 -0.19">
          <joint name="left_elbow" range="-90 45"/>
          <geom class="forearm"/>
        </body>
      </body>
      <body name="right_upper_arm" pos="0 -0.17 0.32">
        <joint name="right_shoulder_pitch" range="-170 60"/>
        <joint name="right_shoulder_roll" axis="1 0 0" range="-150 15"/>
        <geom class="upper_arm"/>
        <body name="right_forearm" pos="0 0 -0.19">
          <joint name="right_elbow" range="-90 45"/>
          <geom class="forearm"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="left_hip_pitch" ctrlrange="-60 60"/>
    <motor joint="left_hip_roll" ctrlrange="-60 60"/>
    <motor joint="left_hip_yaw" ctrlrange="-40 40"/>
    <motor joint="left_knee" ctrlrange="-90 90"/>
    <motor joint="left_ankle_pitch" ctrlrange="-35 35"/>
    <motor joint="left_ankle_roll" ctrlrange="-20 20"/>
    <motor joint="right_hip_pitch" ctrlrange="-60 60"/>
    <motor joint="right_hip_roll" ctrlrange="-60 60"/>
    <motor joint="right_hip_yaw" ctrlrange="-40 40"/>
    <motor joint="right_knee" ctrlrange="-90 90"/>
    <motor joint="right_ankle_pitch" ctrlrange="-35 35"/>
    <motor joint="right_ankle_roll" ctrlrange="-20 20"/>
    <motor joint="left_shoulder_pitch" ctrlrange="-18 18"/>
    <motor joint="left_shoulder_roll" ctrlrange="-18 18"/>
    <motor joint="left_elbow" ctrlrange="-12 12"/>
    <motor joint="right_shoulder_pitch" ctrlrange="-18 18"/>
    <motor joint="right_shoulder_roll" ctrlrange="-18 18"/>
    <motor joint="right_elbow" ctrlrange="-12 12"/>
  </actuator>
</mujoco>
