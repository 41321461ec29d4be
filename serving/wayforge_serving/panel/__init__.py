"""The web control panel (TANGO, Appendix B), for a simulated robot or for a `Runtime` on a real one."""

from wayforge_serving.panel.console import Console
from wayforge_serving.panel.server import panel

__all__ = ["Console", "panel"]
