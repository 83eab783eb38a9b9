"""A planet's orbit, written as numeric code is before it meets a JIT: constants, settings, helpers, a class."""

import math
from dataclasses import dataclass

G = 6.674e-11
MASSES = {"sun": 1.989e30, "earth": 5.972e24}


@dataclass
class Settings:
    dt: float = 3600.0
    softening: float = 1e3
    title: str = "One year"


settings = Settings()


def gravity(x, y):
    """The acceleration towards the sun."""
    distance = math.hypot(x, y) + settings.softening
    pull = -G * MASSES["sun"] / distance**3
    return pull * x, pull * y


def step(x, y, vx, vy):
    """Moves a body on by one time step."""
    dt = settings.dt
    ax, ay = gravity(x, y)
    vx, vy = vx + ax * dt, vy + ay * dt
    return x + vx * dt, y + vy * dt, vx, vy


def make_simulation(days):
    def simulate(radius):
        speed = math.sqrt(G * MASSES["sun"] / radius)
        state = radius, 0.0, 0.0, speed
        for _ in range(round(days * 86400 / settings.dt)):
            state = step(*state)
        return state

    return simulate


one_year = make_simulation(365)


class Body:
    def __init__(self, name, radius):
        self.mass = MASSES[name]
        self.radius = radius

    @property
    def period(self):
        return math.tau * math.sqrt(self.radius**3 / (G * MASSES["sun"]))

    def kinetic_energy(self):
        return self.mass * (math.tau * self.radius / self.period) ** 2 / 2


earth = Body("earth", 1.496e11)

if __name__ == "__main__":
    x, y, *_ = one_year(earth.radius)
    print(f"{settings.title}: {math.dist((x, y), (earth.radius, 0)) / 1e3:,.0f} km from the start")
