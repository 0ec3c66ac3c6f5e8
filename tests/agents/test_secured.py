"""A company's cluster: TLS, SASL, ACLs, and no right to create topics."""

import shlex

import pytest
import streams
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import serialization
from http_peers import ask, change
from rig import RATINGS, Rig, eventually

from gingham.agents.cluster import Cluster
from gingham.cli.broker import LocalKafka, free_port
from gingham.schemas.errors import GinghamError
from gingham.schemas.loading import load_settings

PASSWORD = "s3cret-w0rd"
NAMED = """
[pipelines.ratings.topics]
events = ["acme.shop", "acme.app"]
predictions = "acme.scores"
changelog = "acme.model"
leases = "acme.owners"
recommendations = false
items = false
"""


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    """A broker with an open port for its administrators and a secured one, and the file of its CA."""
    folder = tmp_path_factory.mktemp("company")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    leaf = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "broker.pem").write_bytes(key + leaf.cert_chain_pems[0].bytes())
    port, secured, controller = free_port(), f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    login = "org.apache.kafka.common.security"
    properties = {
        "listeners": f"CLIENT://127.0.0.1:{port},SECURED://{secured},CONTROLLER://{controller}",
        "controller.quorum.voters": f"1@{controller}",
        "listener.security.protocol.map": "CLIENT:PLAINTEXT,SECURED:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.secured.plain.sasl.jaas.config": (
            f'{login}.plain.PlainLoginModule required user_plain="{PASSWORD}";'
        ),
        "listener.name.secured.scram-sha-512.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with LocalKafka(folder, port, properties) as kafka:
        yield kafka.address, secured, folder / "ca.pem"


def credentials(authority, user="plain", mechanism="PLAIN", password=PASSWORD):
    lines = {"ca_file": authority, "username": user, "sasl_mechanism": mechanism, "password": password}
    return "\n".join(f'{key} = "{value}"' for key, value in lines.items())


def grant(admin, printed):
    """Do exactly what the ACL commands of `gingham topics` say."""
    bindings = []
    for words in (shlex.split(line) for line in printed.splitlines() if line.startswith("kafka-acls.sh")):
        resource = ResourceType[words[-2].removeprefix("--").replace("-", "_").upper()]
        user = words[words.index("--allow-principal") + 1]
        for operation in (words[n + 1] for n, word in enumerate(words) if word == "--operation"):
            allowed = AclOperation[operation.replace("Configs", "_Configs").upper()], AclPermissionType.ALLOW
            bindings.append(AclBinding(resource, words[-1], ResourcePatternType.LITERAL, user, "*", *allowed))
    for created in admin.create_acls(bindings).values():
        created.result()


@pytest.mark.parametrize(("user", "mechanism"), [("plain", "PLAIN"), ("scram", "SCRAM-SHA-512")])
def test_the_printed_topics_and_acls_suffice(company, tmp_path, webhook, user, mechanism):
    open_port, secured, authority = company
    tables = RATINGS + NAMED.replace("acme", user) + f'[alerts]\nwebhook = "{webhook.url}"'
    office = Rig(open_port, user, tmp_path / "office", tables)
    scram = UserScramCredentialUpsertion(
        user, ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
    )
    office.admin.alter_user_scram_credentials([scram])[user].result()
    with Rig(secured, user, tmp_path / "team", tables, credentials(authority, user, mechanism)) as team:
        assert "gingham topics" in team.start().failure()
        printed = team.command("topics")
        grant(office.admin, printed)
        assert "cannot be created" in team.start().failure()
        office.command("topics", "--apply")
        existing = {topic for topic in office.admin.list_topics().topics if topic.startswith(f"{user}.")}
        assert existing == {line.split()[5] for line in printed.splitlines() if "--create" in line}

        worker = team.start().ready()
        events = streams.ratings(200)
        office.produce("shop", events[:100])
        team.drain()
        office.produce("app", events[100:])
        team.drain()
        assert office.read("scores") == streams.predictions(team.settings, events)
        office.produce("ratings.change-points", [change("live", pipeline="ratings")])
        eventually(lambda: webhook.taken, 30)
        assert "Grant it Write" in ask(worker, "/v1/ratings/users/u1", "DELETE").json["error"]
        shown = team.command("status") + team.command("backup", "ratings", tmp_path / "backup")
        shown += str(worker.get("/v1/ratings/status")) + repr(team.settings)
        worker.stop()
        assert PASSWORD not in printed + shown + "".join(worker.log for worker in team.workers)


def test_a_producer_who_may_only_write_can_send_a_file(company, tmp_path):
    open_port, secured, authority = company
    office = Rig(open_port, "writer", tmp_path / "office")
    office.command("topics", "--apply")
    grant(office.admin, "kafka-acls.sh --allow-principal User:plain --operation Write --topic writer.ratings")
    (tmp_path / "r.csv").write_text("user,item,rating\n1,a,4\n")
    team = Rig(secured, "writer", tmp_path / "team", kafka=credentials(authority))
    eventually(lambda: "writer.ratings" in team.admin.list_topics().topics)
    assert "Sent 1 " in team.command("send", "ratings", tmp_path / "r.csv")


def test_a_wrong_password_or_an_unknown_authority_is_named(company, tmp_path):
    _, secured, authority = company
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    for kafka, cause in [
        (credentials(authority, password="wr0ng-w0rd"), "Invalid username or password"),
        (credentials(tmp_path / "other.pem"), "certificate verify failed"),
        (credentials(tmp_path / "missing.pem"), "missing.pem"),
    ]:
        (tmp_path / "g.toml").write_text(f'[kafka]\nbroker = "{secured}"\n{kafka}')
        with pytest.raises(GinghamError, match=cause) as refusal:
            Cluster(load_settings(tmp_path / "g.toml").kafka).connect()
        assert "w0rd" not in str(refusal.value)
