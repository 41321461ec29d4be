"""How a simulated robot's odometry errs."""

from pydantic import NonNegativeFloat

from wayforge.settings import Settings


class OdometryNoise(Settings):
    """Standard deviations. The scale error is drawn once an episode; the others grow as random walks."""

    scale: NonNegativeFloat = 0.005
    position: NonNegativeFloat = 0.01
    """Metres after one metre."""
    yaw: NonNegativeFloat = 0.002
    """Radians after one metre or one radian."""
