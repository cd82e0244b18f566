"""Sinks that are written in Python."""

from ._core import Alert, Histogram, Image, Incident, Progress, Report, Scalar, SlowRank, Text
from ._types import HParams


class Sink:
    """Receives a run's results on the primary rank. Override what you need.

    Each sink has a thread and a bounded queue of its own, so its calls never overlap, and one that
    raises or hangs harms neither training nor other sinks. It must not flush or close the logger.
    It may keep or pickle its arguments. An exception gives one warning, and is counted in
    `Health.sink_errors`. A sink shares the GIL with the trainer, so keep it light.
    """

    def on_report(self, report: Report) -> None:
        """One window's meters."""

    def on_points(self, points: list[Scalar]) -> None:
        """Follows each report with the points to draw for it, by ascending step.

        There is one for each meter, or under `each_step` one for each of its steps. A point at the
        same step as a name's last one replaces that one. A sink that draws curves should use this,
        and not `on_report`.
        """

    def on_alerts(self, alerts: list[Alert]) -> None:
        """Every alert, earliest first, before the report that holds it."""

    def on_slow_rank(self, slow: SlowRank) -> None:
        """One rank's time in a timer has stayed above the others'."""

    def on_incident(self, incident: Incident) -> None:
        """Receives each incident, but only some of a long burst of one kind.

        A slow rank comes both here and to `on_slow_rank`.
        """

    def on_scalar(self, scalar: Scalar) -> None:
        """From `Logger.scalar`."""

    def on_histogram(self, histogram: Histogram) -> None:
        """From `Logger.histogram`, merged over the ranks."""

    def on_image(self, image: Image) -> None:
        """From `Logger.image`."""

    def on_text(self, text: Text) -> None:
        """From `Logger.text`."""

    def on_hparams(self, values: HParams) -> None:
        """From `Logger.hparams`."""

    def on_close(self, progress: Progress) -> None:
        """Nothing more will come, but for a last `flush` and `sync`."""

    def flush(self) -> None:
        """Ends a batch of the calls above: pass on what is buffered. Comes within 0.25 s."""

    def sync(self) -> None:
        """Makes it durable. Comes within 2 s of a `flush`, and again for as long as it raises."""


class PagingSink(Sink):
    """A sink that calls on people's attention, and so gets as few incidents as the console."""


def overrides(sink: object) -> dict[str, object]:
    """The sink's own methods by name, and a mark if it is a `PagingSink`.

    The runtime takes the GIL for these methods alone.
    """
    if not isinstance(sink, Sink):
        raise TypeError(f"a sink must be an instance of rankmeter.Sink, not {sink!r}")
    methods = {
        name: getattr(sink, name)
        for name, default in vars(Sink).items()
        if not name.startswith("_")
        and getattr(getattr(sink, name), "__func__", None) is not default
    }
    return methods | {"tells_people": True} if isinstance(sink, PagingSink) else methods
