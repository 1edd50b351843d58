"""SBX (PPO in JAX) against stock SB3 on one pinned core. The argument is a Python that has sbx-rl."""

import sys

from benchmarks.common import CPUS, report
from benchmarks.processes import plain_rates
from tests.support import stock_xml

if __name__ == "__main__":
    for env in ("Hopper-v5", "HalfCheetah-v5", "Ant-v5"):
        flags = (str(stock_xml(env)), "--env", env, "--steps", "6144")
        stock, sbx = plain_rates(CPUS[-1:], *flags), plain_rates(CPUS[-1:], *flags, "--sbx", python=sys.argv[1])
        report(env, f"stock {stock:,.0f}/s, SBX {sbx:,.0f}/s ({sbx / stock:.1f}x)")
