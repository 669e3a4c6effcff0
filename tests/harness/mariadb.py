import getpass
import shutil
import subprocess
from contextlib import suppress

import pymysql

from tests.harness.waiting import free_port, until


def find_server():
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


class MariaDb:
    def __init__(self, folder):
        self.port = free_port()
        self._databases = 0
        (folder / "data").mkdir()
        command = [
            find_server(),
            "--no-defaults",
            f"--datadir={folder}/data",
            f"--socket={folder}/s",
            f"--port={self.port}",
        ]
        command += ["--bind-address=127.0.0.1", "--skip-grant-tables", f"--user={getpass.getuser()}"]
        command += [
            "--character-set-server=utf8mb4",
            "--innodb-log-file-size=4M",
            "--innodb-buffer-pool-size=16M",
        ]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        until(self._connect).close()

    def new_database(self):
        self._databases += 1
        with self._connect() as connection:
            connection.query(f"CREATE DATABASE db{self._databases}")
        return f"mysql+pymysql://root@127.0.0.1:{self.port}/db{self._databases}"

    def close(self):
        self.process.kill()
        self.process.wait()

    def _connect(self):
        with suppress(pymysql.OperationalError):
            return pymysql.connect(host="127.0.0.1", port=self.port, user="root")
