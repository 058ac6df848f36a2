"""A regression-adjusted A/B test on a stream of visits, clustered by user, looked at daily.

Users are assigned to an arm and then visit many times, so visits are not independent. Spending
before the test explains much of the noise. The treatment's true effect is 0.5.
"""

import random

import streamols as so

rng = random.Random(0)
users = [
    {
        "arm": rng.choice(["control", "treated"]),
        "spent_before": rng.gauss(30, 8),
        "whim": rng.gauss(0, 1.5),
    }
    for _ in range(6000)
]

by_user = so.Grouped(["arm", "spent_before"])
print("day  visits  effect  sequential 95% interval")
for day in range(1, 8):
    for _ in range(3000):
        user_id = rng.randrange(len(users))
        user = users[user_id]
        usual = 5 + 0.8 * user["spent_before"] + user["whim"]
        spent = usual + 0.5 * (user["arm"] == "treated") + rng.gauss(0, 3)
        by_user.update(user_id, user, {"spent": spent})

    fit = so.pooled(by_user, cluster=True)
    low, high = fit.conf_int(sequential=True)["arm[treated]"]
    print(f"{day:>3}  {fit.nobs:>6}  {fit.coef['arm[treated]']:>6.2f}  {low:.2f} to {high:.2f}")

print()
print(fit.summary(sequential=True))
unadjusted = so.pooled(by_user, cluster=True, features=["arm"])
print(f"\nWithout the adjustment, the error would be {unadjusted.stderr['arm[treated]']:.3f}.")
