<!-- An inchworm: the body that a built-in task loads when given none, and that warms the templates. -->
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 0.06">
      <joint type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <joint axis="0 1 0"/>
      <geom type="capsule" fromto="-0.3 0 0 0 0 0" size="0.05"/>
      <body>
        <joint name="waist" axis="0 1 0" range="-80 80" damping="0.5" armature="0.05"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.05"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="waist" gear="8" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
