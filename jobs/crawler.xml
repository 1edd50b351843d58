<!-- A 3D body with pairs of sprawling legs, as a template for `sweeprun search`. Lengths are in metres. -->
{% set pairs, half = legs // 2, 0.12 * (legs // 2) %}
{% set sides = [("left", 1), ("right", -1)] %}
<mujoco model="crawler">
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint armature="0.1" damping="1"/>
    <geom type="capsule" conaffinity="0" rgba="0.85 0.45 0.2 1"/>
    <motor ctrlrange="-1 1" gear="{{ gear }}"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1"/>
    <body name="torso" pos="0 0 {{ shin + 0.05 }}">
      <freejoint/>
      <geom fromto="{{ -half }} 0 0 {{ half }} 0 0" size="0.08" density="600"/>
      {% for pair in range(pairs) %}{% for name, side in sides %}
      <body pos="{{ half - 2 * half * pair / (pairs - 1) }} {{ 0.08 * side }} 0">
        <joint name="{{ name }}{{ pair }}_hip" axis="0 0 {{ side }}" range="-35 35"/>
        <!-- A stronger motor weighs more, or the search would only ask for the strongest. -->
        <geom type="sphere" size="0.04" mass="{{ 0.03 * gear }}"/>
        <geom fromto="0 0 0 0 {{ thigh * side }} 0" size="0.035"/>
        <body pos="0 {{ thigh * side }} 0">
          <joint name="{{ name }}{{ pair }}_knee" axis="{{ side }} 0 0" range="-20 40"/>
          <geom fromto="0 0 0 0 {{ 0.3 * shin * side }} {{ -shin }}" size="0.03"/>
        </body>
      </body>
      {% endfor %}{% endfor %}
    </body>
  </worldbody>
  <actuator>
    {% for pair in range(pairs) %}{% for name, _ in sides %}
    <motor joint="{{ name }}{{ pair }}_hip"/>
    <motor joint="{{ name }}{{ pair }}_knee"/>
    {% endfor %}{% endfor %}
  </actuator>
</mujoco>
