"""Start real services on loopback, run the tests marked `services`, and stop everything.

    python tests/services/run.py [--services kafka,prism,s3] [pytest arguments]

Kafka needs Maven and Java 17, Prism needs Go, and S3 (SeaweedFS) needs micromamba. Each is fetched
once. Tests find them in STREAMOLS_KAFKA, STREAMOLS_PRISM and STREAMOLS_S3, as 127.0.0.1:PORT, and
skip where theirs is unset.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "streamols-services"
HOST, KAFKA_VERSION = "127.0.0.1", "4.4.0"
S3_KEYS = {"accessKey": "made-up-key", "secretKey": "made-up-secret"}

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamols</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
    <version>{KAFKA_VERSION}</version>
  </dependency></dependencies>
</project>"""

BROKER = """
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{host}:{port},SASL_PLAINTEXT://{host}:{login},CONTROLLER://{host}:{controller}
advertised.listeners=PLAINTEXT://{host}:{port},SASL_PLAINTEXT://{host}:{login}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{host}:{controller}
log.dirs={data}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
sasl.enabled.mechanisms=SCRAM-SHA-256
listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
"""


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serving(command, port, log):
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent)
    try:
        deadline = time.monotonic() + 120
        while not is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{log.stem} did not start:\n{log.read_text()}")
            time.sleep(0.2)
        yield server
    finally:
        server.kill()  # its data are thrown away, so a clean shutdown would only take time
        server.wait()


class Broker:
    """One Kafka broker, which can be stopped and started again on the same ports and data.

    It takes anyone at `address`, and SCRAM logins at `login_address`.
    """

    def __init__(self, scratch):
        classpath = CACHE / f"kafka-{KAFKA_VERSION}.classpath"
        if not classpath.exists():
            (scratch / "pom.xml").write_text(POM)
            fetch = ["mvn", "-B", "-q", "dependency:build-classpath"]
            subprocess.run([*fetch, f"-Dmdep.outputFile={classpath}"], cwd=scratch, check=True)
        self._port, login, controller = free_ports(3)
        self.address = f"{HOST}:{self._port}"
        self.login_address = f"{HOST}:{login}"
        self.data = scratch / "kafka"
        self._log = scratch / "kafka.log"
        self._running = ExitStack()
        settings = scratch / "kafka.properties"
        ports = {"port": self._port, "login": login, "controller": controller}
        settings.write_text(BROKER.format(host=HOST, data=self.data.as_posix(), **ports))
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", classpath.read_text()]
        storage = ["kafka.tools.StorageTool", "format", "-t", "streamolsTestCluster0A"]
        subprocess.run([*java, *storage, "-c", settings], check=True, capture_output=True)
        self._command = [*java, "kafka.Kafka", settings]

    def start(self):
        self.process = self._running.enter_context(serving(self._command, self._port, self._log))

    def stop(self):
        self._running.close()


@contextmanager
def kafka(scratch):
    broker = Broker(scratch)
    broker.start()
    try:
        yield broker.address
    finally:
        broker.stop()


@contextmanager
def prism(scratch):
    release = version("apache-beam")
    folder = CACHE / f"prism-{release}"
    if not (folder / "prism").exists():
        build = ["go", "install", f"github.com/apache/beam/sdks/v2/go/cmd/prism@v{release}"]
        subprocess.run(build, env=os.environ | {"GOBIN": str(folder)}, check=True)
    (port,) = free_ports(1)
    # The job service binds to localhost. The web page would bind to every interface.
    command = [folder / "prism", f"--job_port={port}", "--serve_http=false"]
    with serving(command, port, scratch / "prism.log"):
        yield f"{HOST}:{port}"


@contextmanager
def s3(scratch):
    folder = CACHE / "seaweedfs"
    if not (folder / "bin" / "weed").exists():
        fetch = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "seaweedfs"]
        subprocess.run(fetch, check=True)
    user = {
        "name": "tests",
        "credentials": [S3_KEYS],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (scratch / "s3.json").write_text(json.dumps({"identities": [user]}))
    (scratch / "s3").mkdir()
    parts = ("s3", "master", "volume", "filer")
    options = [f"{part}.{port}" for part in parts for port in ("port", "port.grpc")]
    ports = dict(zip(options, free_ports(len(options)), strict=True))
    command = [
        *(folder / "bin" / "weed", "server", "-s3", "-s3.config=s3.json", "-dir=s3"),
        *(f"-ip={HOST}", f"-ip.bind={HOST}", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=16", "-volume.max=100"),
        *(f"-{option}={port}" for option, port in ports.items()),
    ]
    with serving(command, ports["s3.port"], scratch / "s3.log"):
        yield f"{HOST}:{ports['s3.port']}"


SERVICES = {"kafka": kafka, "prism": prism, "s3": s3}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--services", default=",".join(SERVICES), help="default: %(default)s")
    arguments, for_pytest = parser.parse_known_args()
    names = arguments.services.split(",")
    if unknown := set(names) - set(SERVICES):
        parser.error(f"no service called {', '.join(unknown)}; there are {', '.join(SERVICES)}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the servers are stopped
    CACHE.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        addresses = {
            f"STREAMOLS_{name.upper()}": stack.enter_context(SERVICES[name](scratch))
            for name in names
        }
        command = [sys.executable, "-m", "pytest", "-m", "services", *for_pytest]
        return subprocess.run(command, cwd=ROOT, env=os.environ | addresses).returncode


if __name__ == "__main__":
    sys.exit(main())
