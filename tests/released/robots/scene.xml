<mujoco>
  <include file="worm.xml"/>
  <worldbody><body pos="2 0 0.1"><freejoint/><geom size="0.1"/></body></worldbody>
</mujoco>
