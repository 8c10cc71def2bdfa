<!-- A six-legged robot with torque motors and no floor, for task=Velocity. -->
<mujoco model="hexapod">
  <default>
    <joint axis="0 1 0" armature="0.003" damping="0.05"/>
    <geom type="capsule" contype="1" conaffinity="0" rgba="0.2 0.25 0.3 1"/>
    <motor ctrlrange="-8 8"/>
    <default class="swing"><joint axis="0 0 1" range="-40 40"/></default>
    <default class="lift"><joint range="-60 70"/></default>
    <default class="knee"><joint range="20 140"/></default>
    <default class="hip"><geom size="0.022" fromto="0 0 0 0.05 0 0" mass="0.15"/></default>
    <default class="thigh"><geom size="0.018" fromto="0 0 0 0.14 0 0" mass="0.2"/></default>
    <default class="shin"><geom size="0.011" fromto="0 0 0 0.19 0 0" mass="0.08"/></default>
    <default class="foot"><geom type="sphere" size="0.018" pos="0.21 0 0" mass="0.02"/></default>
  </default>
  <worldbody>
    <body name="body" pos="0 0 0.25">
      <freejoint/>
      <geom type="box" size="0.2 0.08 0.035" mass="4" rgba="0.9 0.6 0.15 1"/>
      <body name="left_front_hip" pos="0.17 0.09 0" euler="0 0 60">
        <joint name="left_front_swing" class="swing"/><geom class="hip"/>
        <body name="left_front_thigh" pos="0.05 0 0">
          <joint name="left_front_lift" class="lift"/><geom class="thigh"/>
          <body name="left_front_shin" pos="0.14 0 0">
            <joint name="left_front_knee" class="knee"/><geom class="shin"/>
            <geom name="left_front_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="left_middle_hip" pos="0 0.09 0" euler="0 0 90">
        <joint name="left_middle_swing" class="swing"/><geom class="hip"/>
        <body name="left_middle_thigh" pos="0.05 0 0">
          <joint name="left_middle_lift" class="lift"/><geom class="thigh"/>
          <body name="left_middle_shin" pos="0.14 0 0">
            <joint name="left_middle_knee" class="knee"/><geom class="shin"/>
            <geom name="left_middle_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="left_rear_hip" pos="-0.17 0.09 0" euler="0 0 120">
        <joint name="left_rear_swing" class="swing"/><geom class="hip"/>
        <body name="left_rear_thigh" pos="0.05 0 0">
          <joint name="left_rear_lift" class="lift"/><geom class="thigh"/>
          <body name="left_rear_shin" pos="0.14 0 0">
            <joint name="left_rear_knee" class="knee"/><geom class="shin"/>
            <geom name="left_rear_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="right_front_hip" pos="0.17 -0.09 0" euler="0 0 -60">
        <joint name="right_front_swing" class="swing"/><geom class="hip"/>
        <body name="right_front_thigh" pos="0.05 0 0">
          <joint name="right_front_lift" class="lift"/><geom class="thigh"/>
          <body name="right_front_shin" pos="0.14 0 0">
            <joint name="right_front_knee" class="knee"/><geom class="shin"/>
            <geom name="right_front_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="right_middle_hip" pos="0 -0.09 0" euler="0 0 -90">
        <joint name="right_middle_swing" class="swing"/><geom class="hip"/>
        <body name="right_middle_thigh" pos="0.05 0 0">
          <joint name="right_middle_lift" class="lift"/><geom class="thigh"/>
          <body name="right_middle_shin" pos="0.14 0 0">
            <joint name="right_middle_knee" class="knee"/><geom class="shin"/>
            <geom name="right_middle_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="right_rear_hip" pos="-0.17 -0.09 0" euler="0 0 -120">
        <joint name="right_rear_swing" class="swing"/><geom class="hip"/>
        <body name="right_rear_thigh" pos="0.05 0 0">
          <joint name="right_rear_lift" class="lift"/><geom class="thigh"/>
          <body name="right_rear_shin" pos="0.14 0 0">
            <joint name="right_rear_knee" class="knee"/><geom class="shin"/>
            <geom name="right_rear_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="left_front_swing"/><motor joint="left_front_lift"/>
    <motor joint="left_front_knee"/>
    <motor joint="left_middle_swing"/><motor joint="left_middle_lift"/>
    <motor joint="left_middle_knee"/>
    <motor joint="left_rear_swing"/><motor joint="left_rear_lift"/>
    <motor joint="left_rear_knee"/>
    <motor joint="right_front_swing"/><motor joint="right_front_lift"/>
    <motor joint="right_front_knee"/>
    <motor joint="right_middle_swing"/><motor joint="right_middle_lift"/>
    <motor joint="right_middle_knee"/>
    <motor joint="right_rear_swing"/><motor joint="right_rear_lift"/>
    <motor joint="right_rear_knee"/>
  </actuator>
  <keyframe>
    <key qpos="0 0 0.25 1 0 0 0
               0 0.1 1.4  0 0.1 1.4  0 0.1 1.4  0 0.1 1.4  0 0.1 1.4  0 0.1 1.4"/>
  </keyframe>
</mujoco>
