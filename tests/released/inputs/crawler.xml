<!-- A 3D walker with four sprawling legs: the base of the crawler family. -->
<mujoco model="crawler4">
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint armature="0.1" damping="1"/>
    <geom type="capsule" conaffinity="0" friction="1" rgba="0.85 0.45 0.2 1"/>
    <motor ctrlrange="-1 1" gear="8"/>
  </default>
  <worldbody>
    <light directional="true" pos="0 0 4" dir="-0.3 0.3 -1"/>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="torso" pos="0 0 0.27">
      <freejoint/>
      <geom fromto="-0.24 0 0 0.24 0 0" size="0.08" density="600"/>
      <body name="left1" pos="0.24 0.08 0">
        <joint name="left1_hip" axis="0 0 1" range="-35 35"/>
        <geom fromto="0 0 0 0 0.176 0" size="0.035"/>
        <body pos="0 0.176 0">
          <joint name="left1_knee" axis="1 0 0" range="-20 40"/>
          <geom fromto="0 0 0 0 0.066 -0.22" size="0.03"/>
        </body>
      </body>
      <body name="right1" pos="0.24 -0.08 0">
        <joint name="right1_hip" axis="0 0 -1" range="-35 35"/>
        <geom fromto="0 0 0 0 -0.176 0" size="0.035"/>
        <body pos="0 -0.176 0">
          <joint name="right1_knee" axis="-1 0 0" range="-20 40"/>
          <geom fromto="0 0 0 0 -0.066 -0.22" size="0.03"/>
        </body>
      </body>
      <body name="left2" pos="-0.24 0.08 0">
        <joint name="left2_hip" axis="0 0 1" range="-35 35"/>
        <geom fromto="0 0 0 0 0.176 0" size="0.035"/>
        <body pos="0 0.176 0">
          <joint name="left2_knee" axis="1 0 0" range="-20 40"/>
          <geom fromto="0 0 0 0 0.066 -0.22" size="0.03"/>
        </body>
      </body>
      <body name="right2" pos="-0.24 -0.08 0">
        <joint name="right2_hip" axis="0 0 -1" range="-35 35"/>
        <geom fromto="0 0 0 0 -0.176 0" size="0.035"/>
        <body pos="0 -0.176 0">
          <joint name="right2_knee" axis="-1 0 0" range="-20 40"/>
          <geom fromto="0 0 0 0 -0.066 -0.22" size="0.03"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="left1_hip"/>
    <motor joint="left1_knee"/>
    <motor joint="right1_hip"/>
    <motor joint="right1_knee"/>
    <motor joint="left2_hip"/>
    <motor joint="left2_knee"/>
    <motor joint="right2_hip"/>
    <motor joint="right2_knee"/>
  </actuator>
</mujoco>
