from tests.harness.waiting import until


def last_run(client, name):
    return next(client.history(name))


def await_heartbeat(client, name):
    heard = client.status(name).runs[0].heartbeat_at
    until(lambda: client.status(name).runs[0].heartbeat_at > heard)
