"""Plays a trained policy. It needs only numpy and mujoco.

python play.py              in MuJoCo's viewer (on macOS: mjpython play.py)
python play.py --headless   one episode, and then its distance
"""
