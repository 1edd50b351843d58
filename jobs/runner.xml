<!-- A planar runner, as a template for `sweeprun search`. Lengths are in metres. -->
{% set bend = 0.3 * thigh %}
<mujoco model="runner">
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint armature="0.1" damping="1.5"/>
    <geom type="capsule" conaffinity="0" rgba="0.2 0.5 0.8 1"/>
    <motor ctrlrange="-1 1" gear="30"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1"/>
    <body name="torso" pos="0 0 {{ thigh + shin + 0.05 }}">
      <joint name="x" type="slide" axis="1 0 0" armature="0" damping="0"/>
      <joint name="z" type="slide" axis="0 0 1" armature="0" damping="0"/>
      <joint name="pitch" axis="0 1 0" armature="0" damping="0"/>
      <geom fromto="{{ -back / 2 }} 0 0 {{ back / 2 }} 0 0" size="0.05"/>
      {% for leg, x in [("front", back / 2), ("rear", -back / 2)] %}
      <body pos="{{ x }} 0 0">
        <joint name="{{ leg }}_hip" axis="0 1 0" range="-50 50" stiffness="{{ spring }}"/>
        <geom fromto="0 0 0 {{ -bend }} 0 {{ -thigh }}" size="0.04"/>
        <body pos="{{ -bend }} 0 {{ -thigh }}">
          <joint name="{{ leg }}_knee" axis="0 1 0" range="-50 50" stiffness="{{ spring }}"/>
          <geom fromto="0 0 0 {{ bend }} 0 {{ -shin }}" size="0.035"/>
        </body>
      </body>
      {% endfor %}
    </body>
  </worldbody>
  <actuator>
    {% for leg in ["front", "rear"] %}
    <motor joint="{{ leg }}_hip"/>
    <motor joint="{{ leg }}_knee"/>
    {% endfor %}
  </actuator>
</mujoco>
