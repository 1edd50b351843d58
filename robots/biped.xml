<!-- A 3D biped on torque motors, with its stance in a key named home. Use it with walk. -->
<mujoco model="biped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.03" damping="1"/>
    <geom type="capsule" conaffinity="0" friction="1" rgba="0.25 0.65 0.45 1"/>
    <default class="foot">
      <geom type="box" pos="0.025 0 -0.025" size="0.1 0.04 0.015" mass="0.4" rgba="0.15 0.15 0.2 1"/>
    </default>
  </default>
  <worldbody>
    <light directional="true" pos="0 0 4" dir="-0.3 0.3 -1"/>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="trunk" pos="0 0 0.7">
      <freejoint/>
      <geom type="box" pos="0 0 0.13" size="0.075 0.12 0.15" mass="9"/>
      <geom type="box" pos="0.02 0 0.335" size="0.055 0.05 0.045" mass="0.8" rgba="0.15 0.15 0.2 1"/>
      <body name="left_thigh" pos="0 0.09 -0.05">
        <joint name="left_turn" axis="0 0 1" range="-0.5 0.5"/>
        <joint name="left_side" axis="1 0 0" range="-0.5 0.5"/>
        <joint name="left_hip" range="-1.6 0.8"/>
        <geom fromto="0 0 0 0 0 -0.3" size="0.045" mass="2.2"/>
        <body name="left_shin" pos="0 0 -0.3">
          <joint name="left_knee" range="0.05 2.2"/>
          <geom fromto="0 0 0 0 0 -0.27" size="0.035" mass="1.2"/>
          <body name="left_foot" pos="0 0 -0.3">
            <joint name="left_ankle" range="-1 0.6"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -0.09 -0.05">
        <joint name="right_turn" axis="0 0 1" range="-0.5 0.5"/>
        <joint name="right_side" axis="1 0 0" range="-0.5 0.5"/>
        <joint name="right_hip" range="-1.6 0.8"/>
        <geom fromto="0 0 0 0 0 -0.3" size="0.045" mass="2.2"/>
        <body name="right_shin" pos="0 0 -0.3">
          <joint name="right_knee" range="0.05 2.2"/>
          <geom fromto="0 0 0 0 0 -0.27" size="0.035" mass="1.2"/>
          <body name="right_foot" pos="0 0 -0.3">
            <joint name="right_ankle" range="-1 0.6"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="left_turn" ctrlrange="-25 25"/>
    <motor joint="left_side" ctrlrange="-50 50"/>
    <motor joint="left_hip" ctrlrange="-60 60"/>
    <motor joint="left_knee" ctrlrange="-70 70"/>
    <motor joint="left_ankle" ctrlrange="-35 35"/>
    <motor joint="right_turn" ctrlrange="-25 25"/>
    <motor joint="right_side" ctrlrange="-50 50"/>
    <motor joint="right_hip" ctrlrange="-60 60"/>
    <motor joint="right_knee" ctrlrange="-70 70"/>
    <motor joint="right_ankle" ctrlrange="-35 35"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0.655 1 0 0 0  0 0 -0.35 0.7 -0.35  0 0 -0.35 0.7 -0.35"/>
  </keyframe>
</mujoco>
