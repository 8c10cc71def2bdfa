<!-- ANYmal C in primitive shapes. Dimensions, masses and limits are ANYbotics' published ones, and
     the gains and the pose are those of the Anymal task in IsaacGymEnvs. -->
<mujoco model="anymal">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0"/>
    <geom type="capsule" contype="1" conaffinity="0" rgba="0.25 0.25 0.28 1"/>
    <position kp="85" kv="2" forcerange="-80 80"/>
    <default class="drive"><geom size="0.05"/></default>
    <default class="shell"><geom size="0.09" rgba="0.8 0.2 0.15 1"/></default>
  </default>
  <worldbody>
    <body name="base" pos="0 0 0.62">
      <freejoint/>
      <inertial pos="-0.015 0 0.01" mass="26" diaginertia="0.22 1.8 1.85"/>
      <geom class="shell" fromto="-0.44 0.07 0 0.44 0.07 0"/>
      <geom class="shell" fromto="-0.44 -0.07 0 0.44 -0.07 0"/>

      <body name="LF_hip" pos="0.3 0.104 0">
        <joint name="LF_HAA" axis="1 0 0" range="-0.72 0.49"/>
        <inertial pos="0.057 0.017 0" mass="2.781" diaginertia="0.003 0.005 0.006"/>
        <geom class="drive" fromto="0.06 -0.02 0 0.06 0.06 0"/>
        <body name="LF_thigh" pos="0.06 0.084 0">
          <joint name="LF_HFE"/>
          <inertial pos="0 0.031 -0.246" mass="3.071" diaginertia="0.03 0.03 0.005"/>
          <geom size="0.035" fromto="0 0.03 0 0 0.03 -0.25"/>
          <geom class="drive" fromto="0 -0.01 -0.285 0 0.07 -0.285"/>
          <body name="LF_shank" pos="0 0.1 -0.285">
            <joint name="LF_KFE"/>
            <inertial pos="0.061 0.005 -0.081" mass="0.588" diaginertia="0.009 0.01 0.002"/>
            <geom size="0.02" fromto="0 0.013 0 0.088 0.013 -0.03" contype="0"/>
            <geom size="0.0175" fromto="0.088 0.013 -0.03 0.088 0.013 -0.28"/>
            <geom name="LF_foot" type="sphere" size="0.03" pos="0.088 0.013 -0.3155"/>
          </body>
        </body>
      </body>

      <body name="LH_hip" pos="-0.3 0.104 0">
        <joint name="LH_HAA" axis="1 0 0" range="-0.72 0.49"/>
        <inertial pos="-0.057 0.017 0" mass="2.781" diaginertia="0.003 0.005 0.006"/>
        <geom class="drive" fromto="-0.06 -0.02 0 -0.06 0.06 0"/>
        <body name="LH_thigh" pos="-0.06 0.084 0">
          <joint name="LH_HFE"/>
          <inertial pos="0 0.031 -0.246" mass="3.071" diaginertia="0.03 0.03 0.005"/>
          <geom size="0.035" fromto="0 0.03 0 0 0.03 -0.25"/>
          <geom class="drive" fromto="0 -0.01 -0.285 0 0.07 -0.285"/>
          <body name="LH_shank" pos="0 0.1 -0.285">
            <joint name="LH_KFE"/>
            <inertial pos="-0.061 0.005 -0.081" mass="0.588" diaginertia="0.009 0.01 0.002"/>
            <geom size="0.02" fromto="0 0.013 0 -0.088 0.013 -0.03" contype="0"/>
            <geom size="0.0175" fromto="-0.088 0.013 -0.03 -0.088 0.013 -0.28"/>
            <geom name="LH_foot" type="sphere" size="0.03" pos="-0.088 0.013 -0.3155"/>
          </body>
        </body>
      </body>

      <body name="RF_hip" pos="0.3 -0.104 0">
        <joint name="RF_HAA" axis="1 0 0" range="-0.49 0.72"/>
        <inertial pos="0.057 -0.017 0" mass="2.781" diaginertia="0.003 0.005 0.006"/>
        <geom class="drive" fromto="0.06 0.02 0 0.06 -0.06 0"/>
        <body name="RF_thigh" pos="0.06 -0.084 0">
          <joint name="RF_HFE"/>
          <inertial pos="0 -0.031 -0.246" mass="3.071" diaginertia="0.03 0.03 0.005"/>
          <geom size="0.035" fromto="0 -0.03 0 0 -0.03 -0.25"/>
          <geom class="drive" fromto="0 0.01 -0.285 0 -0.07 -0.285"/>
          <body name="RF_shank" pos="0 -0.1 -0.285">
            <joint name="RF_KFE"/>
            <inertial pos="0.061 -0.005 -0.081" mass="0.588" diaginertia="0.009 0.01 0.002"/>
            <geom size="0.02" fromto="0 -0.013 0 0.088 -0.013 -0.03" contype="0"/>
            <geom size="0.0175" fromto="0.088 -0.013 -0.03 0.088 -0.013 -0.28"/>
            <geom name="RF_foot" type="sphere" size="0.03" pos="0.088 -0.013 -0.3155"/>
          </body>
        </body>
      </body>

      <body name="RH_hip" pos="-0.3 -0.104 0">
        <joint name="RH_HAA" axis="1 0 0" range="-0.49 0.72"/>
        <inertial pos="-0.057 -0.017 0" mass="2.781" diaginertia="0.003 0.005 0.006"/>
        <geom class="drive" fromto="-0.06 0.02 0 -0.06 -0.06 0"/>
        <body name="RH_thigh" pos="-0.06 -0.084 0">
          <joint name="RH_HFE"/>
          <inertial pos="0 -0.031 -0.246" mass="3.071" diaginertia="0.03 0.03 0.005"/>
          <geom size="0.035" fromto="0 -0.03 0 0 -0.03 -0.25"/>
          <geom class="drive" fromto="0 0.01 -0.285 0 -0.07 -0.285"/>
          <body name="RH_shank" pos="0 -0.1 -0.285">
            <joint name="RH_KFE"/>
            <inertial pos="-0.061 -0.005 -0.081" mass="0.588" diaginertia="0.009 0.01 0.002"/>
            <geom size="0.02" fromto="0 -0.013 0 -0.088 -0.013 -0.03" contype="0"/>
            <geom size="0.0175" fromto="-0.088 -0.013 -0.03 -0.088 -0.013 -0.28"/>
            <geom name="RH_foot" type="sphere" size="0.03" pos="-0.088 -0.013 -0.3155"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="LF_HAA"/>
    <position joint="LF_HFE"/>
    <position joint="LF_KFE"/>
    <position joint="LH_HAA"/>
    <position joint="LH_HFE"/>
    <position joint="LH_KFE"/>
    <position joint="RF_HAA"/>
    <position joint="RF_HFE"/>
    <position joint="RF_KFE"/>
    <position joint="RH_HAA"/>
    <position joint="RH_HFE"/>
    <position joint="RH_KFE"/>
  </actuator>
  <keyframe>
    <key qpos="0 0 0.62 1 0 0 0  0.03 0.4 -0.8  0.03 -0.4 0.8  -0.03 0.4 -0.8  -0.03 -0.4 0.8"/>
  </keyframe>
</mujoco>
