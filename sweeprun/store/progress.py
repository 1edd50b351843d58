"""The columns of progress.csv that sweeprun itself reads."""

STEPS, SCORE, LENGTH = "time/total_timesteps", "rollout/ep_rew_mean", "rollout/ep_len_mean"
RECENT_SCORE = "rollout/recent_return"
SCORES = (SCORE, LENGTH, RECENT_SCORE)
