import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

from gofer import Agent, AIMessage, ModelError, ScriptedModel, Usage, instrument

TOKENS = gen_ai_metrics.GEN_AI_CLIENT_TOKEN_USAGE
DURATION = gen_ai_metrics.GEN_AI_CLIENT_OPERATION_DURATION
GEMINI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "gcp.gemini",
    "gen_ai.request.model": "flash",
}


@pytest.fixture
def measured():
    def measured():
        [resource] = reader.get_metrics_data().resource_metrics
        return {metric.name: metric for metric in resource.scope_metrics[0].metrics}

    reader = InMemoryMetricReader()
    stop = instrument(meter_provider=MeterProvider(metric_readers=[reader]))
    yield measured
    stop()


def gemini(*replies):
    model = ScriptedModel(replies)
    model.name = "gemini:flash"
    return model


def calling(tool, **args):
    return AIMessage(tool_calls=[{"name": tool, "args": args, "id": "1"}], usage=Usage(100, 10))


def test_each_request_counts_once_and_names_no_user_or_run(measured):
    def asks() -> str:
        """Ask an agent."""
        return Agent(gemini(answer)).run("Hi").output

    answer = AIMessage("Done.", usage=Usage(100, 10))
    model = gemini(calling("agent", task="Go"), calling("asks"), answer)
    Agent(model, [Agent(gemini(answer)), asks]).run("Go", user="ann", conversation="c")
    tokens, duration = measured()[TOKENS], measured()[DURATION]
    assert [(dict(p.attributes), p.count, p.sum) for p in tokens.data.data_points] == [
        (GEMINI | {"gen_ai.token.type": "input"}, 5, 500),
        (GEMINI | {"gen_ai.token.type": "output"}, 5, 50),
    ]
    [point] = duration.data.data_points
    assert (dict(point.attributes), point.count) == (GEMINI, 5)
    assert (tokens.unit, duration.unit) == ("{token}", "s")
    assert list(point.explicit_bounds) == [
        *(0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92)
    ]
    bounds = tokens.data.data_points[0].explicit_bounds
    assert (*bounds[:3], bounds[-1], len(bounds)) == (1, 4, 16, 67108864, 14)


def test_a_failed_request_has_its_error_and_the_tokens_that_were_paid_for(measured):
    error = ModelError("SECRET")
    error.usage = Usage(7, 0)
    with pytest.raises(ModelError):
        Agent(gemini(error)).run("Go")
    [point] = measured()[DURATION].data.data_points
    assert dict(point.attributes) == GEMINI | {"error.type": "model_error"}
    assert [point.sum for point in measured()[TOKENS].data.data_points] == [7, 0]


def test_a_fallback_is_named_and_a_guess_is_not_counted(measured):
    Agent(ScriptedModel([ModelError("Down.")]), fallbacks=[gemini("No counts.")]).run("Go")
    [point] = measured()[DURATION].data.data_points
    assert dict(point.attributes) == GEMINI and TOKENS not in measured()
