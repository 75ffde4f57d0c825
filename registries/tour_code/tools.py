"""The tour's tools, one in each style. What they return reaches the model as JSON."""

from typing import Any, Literal, NamedTuple

from neuro_net import CodedTool, tool

EARTH_GRAVITY = 9.8
DAYS_A_YEAR = 365.25
LIGHT_MINUTES_PER_AU = 8.317


class Planet(NamedTuple):
    orbit_au: float
    gravity: float
    """In m/s² at the equator; for a giant, at the depth where the pressure is Earth's."""
    mean_celsius: int
    pack: str


PlanetName = Literal["Mercury", "Venus", "Mars", "Jupiter", "Saturn", "Uranus", "Neptune"]
PLANETS: dict[PlanetName, Planet] = {
    "Mercury": Planet(0.387, 3.7, 167, "sun cream for the day, and a parka for the night"),
    "Venus": Planet(0.723, 8.9, 464, "an umbrella that can take sulphuric acid"),
    "Mars": Planet(1.524, 3.7, -65, "a duster"),
    "Jupiter": Planet(5.203, 23.1, -110, "a balloon, as there is no ground"),
    "Saturn": Planet(9.537, 9.0, -140, "a wide-angle lens"),
    "Uranus": Planet(19.19, 8.7, -195, "a torch, as a polar night lasts 42 years"),
    "Neptune": Planet(30.07, 11.0, -200, "a very good windbreaker"),
}


class PlotCourse(CodedTool):
    async def async_invoke(self, args: dict[str, Any], sly_data: dict[str, Any]) -> dict[str, Any]:
        """`args` come from the model. `sly_data` comes from the client, and no model sees it."""
        orbit = PLANETS[args["planet"]].orbit_au
        # Kepler's third law: years = AU ** 1.5. The trip is half of an orbit that touches both planets'.
        trip_years = ((1 + orbit) / 2) ** 1.5 / 2
        years_between_launches = 1 / abs(1 - orbit**-1.5)
        return {
            "planet": args["planet"],
            "days_one_way": round(trip_years * DAYS_A_YEAR),
            "months_between_launches": round(years_between_launches * 12),
            "least_radio_minutes": round(abs(orbit - 1) * LIGHT_MINUTES_PER_AU),
        }


@tool
def check_conditions(planet: PlanetName, weight: float = 70, unit: str = "kg") -> dict[str, Any]:
    """Tell how hot a planet is, what to pack, and what scales there show for a weight on Earth."""
    facts = PLANETS[planet]
    return {
        "planet": planet,
        "mean_celsius": facts.mean_celsius,
        "scales_on_earth": f"{weight:g} {unit}",
        "scales_there": f"{weight * facts.gravity / EARTH_GRAVITY:.0f} {unit}",
        "pack": facts.pack,
    }
