<mujoco>
  <compiler coordinate="global"/>
  <worldbody>
    <geom type="plane" size="9 9 1"/>
    <body pos="0 0 0.1">
      <joint type="free"/>
      <geom type="capsule" fromto="-0.3 0 0.1 0 0 0.1" size="0.05"/>
      <body pos="0 0 0.1">
        <joint name="waist" pos="0 0 0.1" axis="0 1 0" damping="0.5"/>
        <geom type="capsule" fromto="0 0 0.1 0.2 0 0.1" size="0.05"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="waist" ctrlrange="-1 1"/></actuator>
</mujoco>
