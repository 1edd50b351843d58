<!-- A planar runner with two springy legs: the base of the strider family. -->
<mujoco model="strider2">
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint armature="0.1" damping="1.5"/>
    <geom type="capsule" conaffinity="0" friction="1" rgba="0.2 0.5 0.8 1"/>
    <motor ctrlrange="-1 1" gear="20"/>
  </default>
  <worldbody>
    <light directional="true" pos="0 0 4" dir="-0.3 0.3 -1"/>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="torso" pos="0 0 0.468">
      <joint name="x" type="slide" axis="1 0 0" armature="0" damping="0"/>
      <joint name="z" type="slide" axis="0 0 1" armature="0" damping="0"/>
      <joint name="pitch" axis="0 1 0" armature="0" damping="0"/>
      <geom fromto="-0.4 0 0 0.4 0 0" size="0.05"/>
      <body name="leg1" pos="0.4 0 0">
        <joint name="leg1_hip" axis="0 1 0" range="-45 45" stiffness="15"/>
        <geom fromto="0 0 0 -0.066 0 -0.209" size="0.04"/>
        <body pos="-0.066 0 -0.209">
          <joint name="leg1_knee" axis="0 1 0" range="-60 30" stiffness="15"/>
          <geom fromto="0 0 0 0.066 0 -0.209" size="0.035"/>
        </body>
      </body>
      <body name="leg2" pos="-0.4 0 0">
        <joint name="leg2_hip" axis="0 1 0" range="-45 45" stiffness="15"/>
        <geom fromto="0 0 0 -0.066 0 -0.209" size="0.04"/>
        <body pos="-0.066 0 -0.209">
          <joint name="leg2_knee" axis="0 1 0" range="-60 30" stiffness="15"/>
          <geom fromto="0 0 0 0.066 0 -0.209" size="0.035"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="leg1_hip"/>
    <motor joint="leg1_knee"/>
    <motor joint="leg2_hip"/>
    <motor joint="leg2_knee"/>
  </actuator>
</mujoco>
