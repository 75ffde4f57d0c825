import json
import signal

from neuro_net.testing import Call, Reply


def user_messages(request):
    return [message["content"] for message in request.messages if message["role"] == "user"]


def test_each_line_is_a_turn_and_only_answers_reach_stdout(desk, cli, endpoint):
    endpoint.script = [
        Reply("Let me look.", calls=[Call("count")]),
        "**One**",
        Reply("No.", status=400),
        Call("count"),
        Reply(chunks=["Two\x1b", "[2J"]),
        Call("count"),
        "Three",
    ]
    lines = "\ufefffirst\r\n\r\nrefused\nsecond\n/usage\n/new\n/afresh\n/quit\nunsent\n"
    result = cli("chat", "--sly-data", '{"visits": 10}', input=lines)

    assert (result.returncode, result.stdout) == (1, "**One**\nTwo[2J\nThree\n")
    assert "model_error" in result.stderr
    assert "noise from a child" in result.stderr
    assert "\x1b" not in result.stderr
    assert ["Total", "4", "40", "20"] in [line.split()[:4] for line in result.stderr.splitlines()]
    assert [result for each in endpoint.requests for result in each.results] == [
        "visit 11",
        "visit 12",
        "visit 11",
    ]
    assert user_messages(endpoint.requests[4]) == ["first", "second"]
    assert user_messages(endpoint.requests[6]) == ["/afresh"]


def test_json_is_all_that_reaches_stdout(desk, cli, endpoint):
    answer = "caf\u00e9 \x1b\x9b\u202e\u2028 done"
    endpoint.script = [Call("count"), answer]
    big = 2**53
    options = ["--json", "--trace", "--sly-data", f'{{"visits": {big}}}']
    result = cli("chat", "-m", "Hi", *options, env={"PYTHONIOENCODING": "ascii"})

    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 0
    assert result.stdout.replace("\n", "").isprintable()
    assert {"token", "tool_call", "tool_result"} <= {event["type"] for event in events}
    assert "progress" not in {event["type"] for event in events}
    assert all("origin" in event for event in events)
    assert (events[-1]["text"], events[-1]["sly_data"]) == (answer, {"visits": big + 1})


def test_a_failed_turn_ends_json_with_an_error(desk, cli):
    result = cli("chat", "-m", "Hi", "--json", env={"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""})
    [event] = map(json.loads, result.stdout.splitlines())
    assert (result.returncode, event["type"], event["code"]) == (1, "error", "missing_key")


def test_input_that_is_not_text_is_refused(desk, cli):
    result = cli("chat", input="caf\udce9\n")
    assert result.returncode == 2
    assert "UTF-8" in result.stderr


def test_a_closed_pipe_is_quiet(desk, cli, endpoint):
    endpoint.script = ["One", "Two", "Three"]
    chat = cli.start("chat")
    print("first", file=chat.stdin, flush=True)
    assert chat.stdout.readline() == "One\n"
    chat.stdout.close()
    print("second\nthird", file=chat.stdin, flush=True)
    assert chat.stderr.read() == "noise at import\n"
    assert len(endpoint.requests) == 2


def test_an_interrupt_ends_a_chat_that_waits_for_input(desk, cli, endpoint):
    endpoint.script = ["One"]
    chat = cli.start("chat")
    print("first", file=chat.stdin, flush=True)
    assert chat.stdout.readline() == "One\n"
    chat.send_signal(signal.SIGINT)
    assert chat.wait(60) == 130
    assert chat.stderr.read() == "noise at import\n"


def test_a_tool_that_is_stuck_in_its_thread_does_not_outlive_the_chat(desk, cli, endpoint):
    stuck = '''
        import time
        from neuro_net import tool

        @tool
        def count() -> str:
            """Never end."""
            print("stuck")
            time.sleep(600)
    '''
    desk.write({"coded_tools/counting.py": stuck})
    chat = cli.start("chat", "-m", "Hi")
    assert chat.stderr.readline() == "stuck\n"
    chat.send_signal(signal.SIGINT)
    assert chat.wait(60) == 130
    assert chat.stderr.read() == ""


def test_no_message_goes_without_its_file_and_a_refused_file_is_not_sent_again(desk, cli, endpoint):
    desk.write({"big.txt": "x" * 9000})
    endpoint.script = ["Two"]
    lines = "/attach big.txt\nfirst\nsecond\n/attach ~nobody-here/absent\nunsent\n"
    result = cli("chat", input=lines, env={"NEURO_NET_MAX_MESSAGE_BYTES": "5000"})
    assert (result.returncode, result.stdout) == (2, "Two\n")
    assert "too_large" in result.stderr
    assert "cannot attach ~nobody-here/absent" in result.stderr
    assert [user_messages(each) for each in endpoint.requests] == [["second"]]
