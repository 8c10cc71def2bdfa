<!-- The same arm with position servos. It drags a pen over the table, so friction matters. -->
<mujoco model="servo arm">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0" type="capsule" size="0.02" rgba="0.85 0.45 0.2 1"/>
    <joint axis="0 0 1" armature="0.02"/>
    <position kp="10" kv="1" forcerange="-3 3"/>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="upper_arm" pos="0 0 0.08">
      <joint name="shoulder" range="-2 2"/>
      <geom fromto="0 0 0 0.3 0 0"/>
      <body name="forearm" pos="0.3 0 0">
        <joint name="elbow" range="0.2 2.8"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <body name="pen" pos="0.3 0 -0.07">
          <joint name="pen" type="slide" armature="0"/>
          <geom fromto="0 0 0 0 0 0.1" size="0.01" mass="0.1" contype="1" rgba="0.2 0.2 0.2 1"/>
        </body>
      </body>
    </body>
    <body name="goal" mocap="true">
      <geom type="sphere" size="0.03" rgba="0.2 0.7 0.3 0.5"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder"/>
    <position joint="elbow"/>
  </actuator>
  <keyframe>
    <key qpos="-0.7 1.5 0"/>
  </keyframe>
</mujoco>
