"""Start real services on loopback, run the tests marked `services`, and stop everything.

    python tests/services/run.py [--services kafka,prism] [pytest arguments]

Kafka needs Maven and Java 17; Prism needs Go. Each is fetched once. Tests find them in
STREAMOLS_KAFKA and STREAMOLS_PRISM, as 127.0.0.1:PORT, and skip where theirs is unset.
"""

import argparse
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
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller}
advertised.listeners=PLAINTEXT://{host}:{port}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{host}:{controller}
log.dirs={data}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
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
        yield f"{HOST}:{port}"
    finally:
        server.kill()  # its data are thrown away, so a clean shutdown would only take time
        server.wait()


def kafka(scratch):
    classpath = CACHE / f"kafka-{KAFKA_VERSION}.classpath"
    if not classpath.exists():
        (scratch / "pom.xml").write_text(POM)
        fetch = ["mvn", "-B", "-q", "dependency:build-classpath", f"-Dmdep.outputFile={classpath}"]
        subprocess.run(fetch, cwd=scratch, check=True)
    (port, controller), settings = free_ports(2), scratch / "kafka.properties"
    data = (scratch / "kafka").as_posix()
    settings.write_text(BROKER.format(host=HOST, port=port, controller=controller, data=data))
    java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", classpath.read_text()]
    storage = ["kafka.tools.StorageTool", "format", "-t", "streamolsTestCluster0A", "-c", settings]
    subprocess.run([*java, *storage], check=True, capture_output=True)
    return serving([*java, "kafka.Kafka", settings], port, scratch / "kafka.log")


def prism(scratch):
    release = version("apache-beam")
    folder = CACHE / f"prism-{release}"
    if not (folder / "prism").exists():
        build = ["go", "install", f"github.com/apache/beam/sdks/v2/go/cmd/prism@v{release}"]
        subprocess.run(build, env=os.environ | {"GOBIN": str(folder)}, check=True)
    (port,) = free_ports(1)
    # The job service binds to localhost. The web page would bind to every interface.
    command = [folder / "prism", f"--job_port={port}", "--serve_http=false"]
    return serving(command, port, scratch / "prism.log")


SERVICES = {"kafka": kafka, "prism": prism}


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
