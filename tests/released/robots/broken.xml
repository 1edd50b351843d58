<mujoco><worldbody>
