import json
from pathlib import Path

from planrail import Agent
from planrail.testing import ScriptedModel, call


def save(text, user):
    agent = Agent(ScriptedModel(call("remember", text=text), "Noted."), memory=True)
    return agent.run_sync("Note it.", user=user).calls[0].value


def test_the_flags_and_the_settings_file_give_skills_and_memory(planrail, model):
    Path("skills/returns").mkdir(parents=True)
    Path("skills/returns/SKILL.md").write_text("---\ndescription: Use for returns.\n---\nBe kind.")
    save("Likes green tea.", "ana")
    endpoint = model("Hi.", "Hi.", "Hi.")
    assert planrail("run", "Hello", "--user", "ana", "--memory", "--skills", "skills", *endpoint.flags).status == 0
    Path("planrail.toml").write_text('memory = true\nskills = "skills"\nuser = "ana"\n')
    assert planrail("run", "Hello", *endpoint.flags).status == 0
    assert planrail("run", "Hello", "--no-memory", *endpoint.flags).status == 0
    bodies = [json.dumps(body) for body in endpoint.requests]
    assert ["Likes green tea." in body for body in bodies] == [True, True, False]
    assert all("returns: Use for returns." in body for body in bodies)

    Path("planrail.toml").write_text('memory = "sometimes"\n')
    assert "line 1: memory must be true or false" in planrail("run", "Hello", *endpoint.flags).err


def test_memory_lists_and_deletes(planrail):
    assert "no memories" in planrail("memory").err
    tea = save("Likes [bold]tea.", "ana")
    save("Pays ACC-7731.", "ana")
    bens = save("喜欢咖啡。", "ben")
    listing = " ".join(planrail("memory").out.split())
    assert "ana Likes [bold]tea." in listing
    assert "ACC-7731. (has a value" in listing
    assert [each["id"] for each in planrail("memory", "--user", "ben", "--json").json] == [bens]

    assert "nothing was deleted" in planrail("memory", "--user", "ana", "--delete", tea, "--delete", bens).err
    assert "several users" in planrail("memory", "--delete-all").err
    assert planrail("memory", "--delete", tea).err == "Deleted 1 memory.\n"
    assert planrail("memory", "--user", "ana", "--delete-all").err == "Deleted 1 memory.\n"
    assert [each["id"] for each in planrail("memory", "--json").json] == [bens]
