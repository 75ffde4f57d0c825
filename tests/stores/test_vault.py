import asyncio

import pytest

from neuro_net.errors import ConfigError, TurnError
from neuro_net.stores import Key
from neuro_net.stores.vault import Vault

A = Key("acme", "session", "a")


async def test_sealed_data_opens_only_whole_and_in_its_own_record(tmp_path):
    vault = Vault(None, "memory", tmp_path)
    sealed = await vault.seal(b"secret", A)
    assert b"secret" not in sealed
    assert sealed != await vault.seal(b"secret", A)
    assert await vault.open(sealed, A) == b"secret"
    wrong = [(sealed, A._replace(**{field: "other"})) for field in A._fields]
    for at in range(len(sealed)):
        wrong += [(sealed[:at], A), (sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :], A)]
    for data, key in wrong:
        with pytest.raises(TurnError, match="cannot be decrypted"):
            await vault.open(data, key)
    assert not list(tmp_path.iterdir())


async def test_keys_rotate(tmp_path):
    old, both, new = (Vault(keys, None, tmp_path) for keys in ("old", "new, old", "new"))
    sealed = await old.seal(b"secret", A)
    assert await new.open(await both.seal(await both.open(sealed, A), A), A) == b"secret"
    with pytest.raises(TurnError, match="another key"):
        await new.open(sealed, A)
    assert await both.derive("a") == await new.derive("a")
    assert len({await new.derive("a"), await new.derive("b"), await old.derive("a")}) == 3


@pytest.mark.parametrize(("url", "folder"), [(None, ".neuro-net"), ("sqlite:///data/my.db", "data")])
async def test_racing_vaults_generate_one_private_key(tmp_path, url, folder):
    derived = set(await asyncio.gather(*(Vault(None, url, tmp_path).derive("a") for _ in range(6))))
    file = tmp_path / folder / "neuro-net.key"
    assert file.stat().st_mode & 0o777 == 0o600
    assert derived == {await Vault(file.read_text(), "memory", tmp_path).derive("a")}


async def test_a_lost_key_is_reported_and_can_be_put_back(tmp_path):
    sealed = await Vault(None, None, tmp_path).seal(b"secret", A)
    file = tmp_path / ".neuro-net/neuro-net.key"
    backup = file.rename(tmp_path / "backup")
    vault = Vault(None, None, tmp_path)
    with pytest.raises(TurnError, match="key is lost"):
        await vault.open(sealed, A)
    file.touch(exist_ok=False)
    with pytest.raises(TurnError, match="empty"):
        await vault.seal(b"secret", A)
    backup.replace(file)
    assert await vault.open(sealed, A) == b"secret"


def test_a_setting_without_a_key_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="secret_key"):
        Vault(" , ", None, tmp_path)
