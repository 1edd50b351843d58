<?xml version="1.0"?>
<!-- A made-up 9.4 kg quadruped, as CAD would export it. Each joint's 0.4 kg motor is part of the link before it. -->
<robot name="pup">
  <link name="trunk">
    <inertial><origin xyz="0 0 0"/><mass value="4.4"/><inertia ixx="0.013" iyy="0.062" izz="0.068" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.4 0.16 0.1"/></geometry></collision>
  </link>

  <joint name="front_left_side" type="revolute">
    <parent link="trunk"/><child link="front_left_shoulder"/><origin xyz="0.19 0.07 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="front_left_shoulder">
    <inertial><origin xyz="0 0.03 0"/><mass value="0.5"/><inertia ixx="0.00042" iyy="0.00053" izz="0.00042" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="front_left_hip" type="revolute">
    <parent link="front_left_shoulder"/><child link="front_left_thigh"/><origin xyz="0 0.06 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.2" upper="2.6" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="front_left_thigh">
    <inertial><origin xyz="0 0 -0.04"/><mass value="0.6"/><inertia ixx="0.0014" iyy="0.0014" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="front_left_knee" type="revolute">
    <parent link="front_left_thigh"/><child link="front_left_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.4" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="front_left_shin">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.15"/><inertia ixx="0.00051" iyy="0.00051" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>

  <joint name="front_right_side" type="revolute">
    <parent link="trunk"/><child link="front_right_shoulder"/><origin xyz="0.19 -0.07 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="front_right_shoulder">
    <inertial><origin xyz="0 -0.03 0"/><mass value="0.5"/><inertia ixx="0.00042" iyy="0.00053" izz="0.00042" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="front_right_hip" type="revolute">
    <parent link="front_right_shoulder"/><child link="front_right_thigh"/><origin xyz="0 -0.06 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.2" upper="2.6" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="front_right_thigh">
    <inertial><origin xyz="0 0 -0.04"/><mass value="0.6"/><inertia ixx="0.0014" iyy="0.0014" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="front_right_knee" type="revolute">
    <parent link="front_right_thigh"/><child link="front_right_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.4" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="front_right_shin">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.15"/><inertia ixx="0.00051" iyy="0.00051" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>

  <joint name="back_left_side" type="revolute">
    <parent link="trunk"/><child link="back_left_shoulder"/><origin xyz="-0.19 0.07 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="back_left_shoulder">
    <inertial><origin xyz="0 0.03 0"/><mass value="0.5"/><inertia ixx="0.00042" iyy="0.00053" izz="0.00042" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="back_left_hip" type="revolute">
    <parent link="back_left_shoulder"/><child link="back_left_thigh"/><origin xyz="0 0.06 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.2" upper="2.6" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="back_left_thigh">
    <inertial><origin xyz="0 0 -0.04"/><mass value="0.6"/><inertia ixx="0.0014" iyy="0.0014" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="back_left_knee" type="revolute">
    <parent link="back_left_thigh"/><child link="back_left_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.4" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="back_left_shin">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.15"/><inertia ixx="0.00051" iyy="0.00051" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>

  <joint name="back_right_side" type="revolute">
    <parent link="trunk"/><child link="back_right_shoulder"/><origin xyz="-0.19 -0.07 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="back_right_shoulder">
    <inertial><origin xyz="0 -0.03 0"/><mass value="0.5"/><inertia ixx="0.00042" iyy="0.00053" izz="0.00042" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="back_right_hip" type="revolute">
    <parent link="back_right_shoulder"/><child link="back_right_thigh"/><origin xyz="0 -0.06 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.2" upper="2.6" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="back_right_thigh">
    <inertial><origin xyz="0 0 -0.04"/><mass value="0.6"/><inertia ixx="0.0014" iyy="0.0014" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="back_right_knee" type="revolute">
    <parent link="back_right_thigh"/><child link="back_right_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.4" effort="18" velocity="30"/><dynamics damping="0.02"/>
  </joint>
  <link name="back_right_shin">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.15"/><inertia ixx="0.00051" iyy="0.00051" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>
</robot>
