"""Who may hold names together, worked out the slow and obvious way from what callers asked for."""


class Sharing:
    def __init__(self):
        self.limits = {}
        self.pauses = set()
        self.done = set()

    def note_setting(self, event):
        name = _key(event.name)
        if event.kind == "pause":
            self.pauses.add((name, event.prefix))
        elif event.kind == "resume":
            self.pauses.remove((name, event.prefix))
        else:
            self.limits[name] = int(event.description.split()[-1])

    def is_paused(self, request):
        return any(
            name.startswith(paused) if prefix else name == paused
            for name in _modes(request)
            for paused, prefix in self.pauses
        )

    def fits(self, request, others):
        if period(request) and period(request) in map(period, others):
            return False
        for name, mode in _modes(request).items():
            modes = [_modes(other).get(name) for other in others]
            if mode == "read" and "write" in modes:
                return False
            if mode == "write" and ("read" in modes or modes.count("write") >= self.limits.get(name, 1)):
                return False
        return True


def period(request):
    return request.once and (_key(request.name), request.once)


def _modes(request):
    return {_key(name): "read" for name in request.reads} | {
        _key(name): "write" for name in (request.name, *request.writes)
    }


def _key(name):
    return name.strip().lower()
