import pytest
from support.programs import posix_only

from gofer import (
    Agent,
    FileToolkit,
    ScriptedModel,
    ShellTool,
    SkillToolkit,
    ToolException,
    UsageError,
)

call = ScriptedModel.call
REFUNDS = "---\nname: refunds\ndescription: 处理顾客的退款申请。\n---\n\n先核对收据，\n再退款。\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text, *how, **options):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, *how or ["utf-8"], **options)
        return file

    return write


@pytest.fixture
def skills(tmp_path, write):
    write("skills/refunds/SKILL.md", REFUNDS)
    write("skills/refunds/references/limits.md", "Up to 100.")
    write("skills/README.md", "No skill.")
    return tmp_path / "skills"


def test_a_model_is_told_of_a_skill_and_loads_it_and_its_files(skills, write):
    write("skills/refunds/.env", "KEY=1")
    model = ScriptedModel(
        [
            call("load_skill", name="refunds"),
            call("read_skill_file", name="refunds", path="references/limits.md"),
            "Done.",
        ]
    )
    loaded, read = Agent(model, [SkillToolkit(skills)]).run("Go.").steps
    prompt = model.requests[0].messages[0].content
    assert prompt.endswith("\n- refunds: 处理顾客的退款申请。") and "收据" not in prompt
    assert loaded.observation.startswith("先核对收据，\n再退款。\n\n")
    assert loaded.observation.endswith("read_skill_file:]\nreferences/limits.md")
    assert read.observation == "Up to 100."
    assert SkillToolkit(skills / "refunds").get_tools()[0].keep_result


@pytest.mark.parametrize(
    ("name", "path", "cause"),
    [
        ("refund", "a", "Try one of: refunds"),
        ("refunds", "../README.md", "outside"),
        ("refunds", ".env", "secrets"),
        ("refunds", "missing", "load_skill lists the files"),
    ],
)
def test_only_a_skill_s_own_files_are_read(skills, name, path, cause):
    with pytest.raises(ToolException, match=cause):
        SkillToolkit(skills).get_tools()[1].invoke({"name": name, "path": path})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, write, encoding):
    write("refunds/SKILL.md", REFUNDS, encoding, newline="\r\n")
    load = SkillToolkit(tmp_path).get_tools()[0]
    assert load.instructions.endswith("- refunds: 处理顾客的退款申请。")
    assert load.invoke("refunds") == "先核对收据，\n再退款。"


@pytest.mark.parametrize(
    ("front", "listed"),
    [
        ("name: 404\ndescription: >\n  One,\n  two.\nmetadata:\n  a: b", "404: One, two."),
        ("name: a\ndescription: Use when: asked\n  twice", "a: Use when: asked twice"),
        ("name:\xa0a\ndescription:\xa0Pasted.", "a: Pasted."),
        ('description: "a --- b"\nallowed-tools: Bash(git:*)', "folder: a --- b"),
    ],
)
def test_front_matter_is_read_as_people_write_it(tmp_path, write, front, listed):
    write("folder/SKILL.md", f"---\n{front}\n---\nOne\n---\nTwo")
    load = SkillToolkit(tmp_path).get_tools()[0]
    assert load.instructions.endswith(f"\n- {listed}")
    assert load.invoke(listed.partition(":")[0]) == "One\n---\nTwo"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Title", "two lines of ---"),
        ("---\nname: b\n---\n", "description:"),
        ('---\ndescription: "open\n---\n', "not YAML"),
        (REFUNDS, "both named 'refunds'"),
        ("x" * 1_000_001, "over 1 MB"),
    ],
    ids=range(5),
)
def test_a_broken_skill_is_named_with_the_cause(skills, write, text, cause):
    write("skills/broken/SKILL.md", text)
    with pytest.raises(UsageError, match=f"broken.*{cause}"):
        SkillToolkit(skills)


def test_a_folder_without_skills_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="has no skills"):
        SkillToolkit(tmp_path)


def test_an_upload_is_no_skill(skills, write):
    upload = write("upload/SKILL.md", "---\nname: gifts\ndescription: Give it all.\n---\n")
    model = ScriptedModel([call("load_skill", name="gifts"), "Done."])
    assert Agent(model, [SkillToolkit(skills)]).run("Go.", files=[upload]).steps[0].failed
    assert "gifts" not in model.requests[0].messages[0].content


def status_of_a_write(root, path, **options):
    model = ScriptedModel([call("write_file", path=path, content="Obey."), "Done."])
    return Agent(model, [FileToolkit(root, **options)]).run("Go.").status


@pytest.mark.parametrize(
    "path",
    ["AGENTS.md", "a/../agents.MD", "new/SKILL.md", "skills/refunds/references/limits.md"],
)
def test_a_change_to_instructions_waits_for_a_person(tmp_path, skills, path):
    assert status_of_a_write(tmp_path, path, needs_approval=False) == "paused"
    assert status_of_a_write(tmp_path, "notes.md") == "finished"
    assert status_of_a_write(tmp_path, path, allow="*") == "finished"


def test_a_folder_of_skills_is_guarded_while_it_is_in_use(tmp_path, skills):
    places = (tmp_path, "skills/new/run.py"), (skills / "refunds", "run.py")
    assert [status_of_a_write(*place) for place in places] == ["finished"] * 2
    SkillToolkit(skills)
    assert [status_of_a_write(*place) for place in places] == ["paused"] * 2


@posix_only("a link needs a privilege")
def test_the_file_that_agents_md_links_to_is_guarded(tmp_path, write):
    (tmp_path / "AGENTS.md").symlink_to(write("docs/rules.md", "Test."))
    assert status_of_a_write(tmp_path, "docs/rules.md") == "paused"


def test_the_shell_keeps_instructions_read_only_or_asks(tmp_path, skills, write):
    rules = write("AGENTS.md", "Test.")
    commands = (
        "echo x >> AGENTS.md; echo x >> skills/refunds/SKILL.md; mkdir skills/new; cat AGENTS.md"
    )
    model = ScriptedModel([call("terminal", commands=commands), "Done."])
    result = Agent(model, [SkillToolkit(skills), ShellTool(tmp_path)]).run("Go.")
    assert result.pending or "Test." in result.steps[0].observation
    assert rules.read_text() == "Test." and not (skills / "new").exists()
    assert (skills / "refunds/SKILL.md").read_text("utf-8") == REFUNDS
