# Slow-fast on point goal, in under 20 minutes on 2 cores. These are the defaults: `wayforge config` prints them.
