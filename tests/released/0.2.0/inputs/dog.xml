<!-- A quadruped built like a real one: position servos, and its stance in a key named home. Use it with walk. -->
<mujoco model="dog">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.6"/>
    <geom type="capsule" conaffinity="0" friction="0.8" rgba="0.95 0.7 0.15 1"/>
    <position kp="40" forcerange="-18 18" inheritrange="1"/>
    <default class="foot">
      <geom type="sphere" pos="0 0 -0.2" size="0.022" mass="0.05" rgba="0.15 0.15 0.2 1"/>
    </default>
  </default>
  <worldbody>
    <light directional="true" pos="0 0 4" dir="-0.3 0.3 -1"/>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="trunk" pos="0 0 0.43">
      <freejoint/>
      <geom type="box" size="0.22 0.07 0.05" mass="5"/>
      <geom type="box" pos="0.27 0 0.03" size="0.05 0.045 0.035" mass="0.4" rgba="0.15 0.15 0.2 1"/>
      <body name="front_left" pos="0.2 0.07 0">
        <joint name="front_left_side" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 0.05 0" size="0.035" mass="0.5"/>
        <body pos="0 0.06 0">
          <joint name="front_left_hip" range="-0.8 2.4"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.022" mass="0.7"/>
          <body pos="0 0 -0.2">
            <joint name="front_left_knee" range="-2.6 -0.4"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.013" mass="0.15"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right" pos="0.2 -0.07 0">
        <joint name="front_right_side" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 -0.05 0" size="0.035" mass="0.5"/>
        <body pos="0 -0.06 0">
          <joint name="front_right_hip" range="-0.8 2.4"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.022" mass="0.7"/>
          <body pos="0 0 -0.2">
            <joint name="front_right_knee" range="-2.6 -0.4"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.013" mass="0.15"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="back_left" pos="-0.2 0.07 0">
        <joint name="back_left_side" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 0.05 0" size="0.035" mass="0.5"/>
        <body pos="0 0.06 0">
          <joint name="back_left_hip" range="-0.8 2.4"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.022" mass="0.7"/>
          <body pos="0 0 -0.2">
            <joint name="back_left_knee" range="-2.6 -0.4"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.013" mass="0.15"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="back_right" pos="-0.2 -0.07 0">
        <joint name="back_right_side" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 -0.05 0" size="0.035" mass="0.5"/>
        <body pos="0 -0.06 0">
          <joint name="back_right_hip" range="-0.8 2.4"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.022" mass="0.7"/>
          <body pos="0 0 -0.2">
            <joint name="back_right_knee" range="-2.6 -0.4"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.013" mass="0.15"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_side"/>
    <position joint="front_left_hip"/>
    <position joint="front_left_knee"/>
    <position joint="front_right_side"/>
    <position joint="front_right_hip"/>
    <position joint="front_right_knee"/>
    <position joint="back_left_side"/>
    <position joint="back_left_hip"/>
    <position joint="back_left_knee"/>
    <position joint="back_right_side"/>
    <position joint="back_right_hip"/>
    <position joint="back_right_knee"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0.302 1 0 0 0  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6"/>
  </keyframe>
</mujoco>
