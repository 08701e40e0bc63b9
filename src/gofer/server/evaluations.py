"""The routes that read a store's evaluations, and compare two."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from gofer.evaluation import CaseResult, Change, EvaluationInfo
from gofer.server.responses import Json
from gofer.store.store import Store


def evaluation_routes(store: Store) -> APIRouter:
    router = APIRouter(prefix="/evaluations", include_in_schema=False)

    @router.get("")
    def list_evaluations(limit: Annotated[int, Query(ge=1)] = 50) -> Response:
        return Json([_figures(info) for info in store.evaluations(limit)])

    @router.get("/{evaluation_id:path}")
    def read_evaluation(evaluation_id: str, against: str | None = None) -> Response:
        """Give an evaluation's cases, and its comparison unless `against` is empty."""
        evaluation = store.evaluation(evaluation_id)
        body = _figures(evaluation.info) | {"results": [*map(_case, evaluation.results.values())]}
        if against != "" and (comparison := store.comparison(evaluation, against)):
            body["comparison"] = comparison.to_dict() | {
                "before": _figures(comparison.before.info),
                "after": _figures(comparison.after.info),
                "fixed": [*map(_change, comparison.fixed)],
                "broke": [*map(_change, comparison.broke)],
            }
        return Json(body)

    return router


def _figures(info: EvaluationInfo) -> dict[str, Any]:
    return info.to_dict() | {"per_pass": info.per_pass}


def _case(result: CaseResult) -> dict[str, Any]:
    counts = {"passes": result.passes, "attempts": len(result.attempts)}
    return result.telling.to_dict() | counts


def _change(change: Change) -> dict[str, Any]:
    return _case(change.after) | {"before": _case(change.before)}
