<!-- Its equality stays within the robot, and the ball is a prop. -->
<mujoco>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 0.1">
      <freejoint/>
      <geom type="box" size="0.1 0.05 0.03"/>
      <body pos="0.1 0 0"><joint name="front" axis="0 1 0"/><geom size="0.04"/></body>
      <body pos="-0.1 0 0"><joint name="back" axis="0 1 0"/><geom size="0.04"/></body>
    </body>
    <body pos="2 0 0.1"><freejoint/><geom size="0.1"/></body>
  </worldbody>
  <equality><joint joint1="front" joint2="back"/></equality>
  <actuator><motor joint="front" ctrlrange="-1 1"/></actuator>
</mujoco>
