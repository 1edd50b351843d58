<!-- A ball with four level limbs, with the sizes and the physics of the crawler of Transform2Act and BodyGen. -->
<mujoco model="crawler">
  <option integrator="RK4" timestep="0.01"/>
  <default>
    <geom density="5" friction="1 0.5 0.5" margin="0.01" conaffinity="0" rgba="0.3 0.6 0.5 1"/>
    <joint range="-30 30" armature="1" damping="1"/>
    <motor gear="150" ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <light directional="true" pos="0 0 4" dir="-0.3 0.3 -1"/>
    <geom type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="ball" pos="0 0 0.4">
      <freejoint/>
      <geom size="0.25"/>
      <body name="LF"><joint name="LF" axis="-1 1 0"/><geom type="capsule" size="0.08" fromto="0 0 0 0.4 0.4 0"/></body>
      <body name="RF"><joint name="RF" axis="1 1 0"/><geom type="capsule" size="0.08" fromto="0 0 0 0.4 -0.4 0"/></body>
      <body name="LB"><joint name="LB" axis="-1 -1 0"/><geom type="capsule" size="0.08" fromto="0 0 0 -0.4 0.4 0"/></body>
      <body name="RB"><joint name="RB" axis="1 -1 0"/><geom type="capsule" size="0.08" fromto="0 0 0 -0.4 -0.4 0"/></body>
    </body>
  </worldbody>
  <actuator>
    <motor name="LF" joint="LF"/>
    <motor name="RF" joint="RF"/>
    <motor name="LB" joint="LB"/>
    <motor name="RB" joint="RB"/>
  </actuator>
</mujoco>
