<!-- A two-link arm in the horizontal plane. Two unactuated slides hold the goal. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.01" gravity="0 0 0" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0" type="capsule" size="0.02" rgba="0.85 0.45 0.2 1"/>
    <joint axis="0 0 1" damping="0.5" armature="0.02"/>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 0.05">
      <joint name="shoulder"/>
      <geom fromto="0 0 0 0.3 0 0"/>
      <body pos="0.3 0 0">
        <joint name="elbow" range="0 2.8"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <site name="hand" pos="0.3 0 0"/>
      </body>
    </body>
    <body name="goal" pos="0 0 0.05">
      <joint type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 1 0"/>
      <geom type="sphere" size="0.03" rgba="0.2 0.7 0.3 1"/>
    </body>
  </worldbody>
  <actuator>
    <!-- Each ctrlrange is that joint's action bounds. -->
    <motor joint="shoulder" ctrlrange="-2 2"/>
    <motor joint="elbow" ctrlrange="-1 1.5"/>
  </actuator>
  <sensor>
    <framepos name="hand" objtype="site" objname="hand"/>
    <framelinvel name="hand_velocity" objtype="site" objname="hand"/>
  </sensor>
</mujoco>
