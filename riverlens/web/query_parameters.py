"""Refuses query parameters that a route would ignore, since the unfiltered answer would pass for the filtered one."""

from fastapi import HTTPException, Request


async def reject_ignored_parameters(request: Request) -> None:
    """A route dependency. It raises 422 for a parameter that is unknown or repeated."""
    valid_names = [
        name
        for parameter in request.scope["route"].dependant.query_params
        for name in getattr(parameter.field_info.annotation, "model_fields", [parameter.alias])
    ]
    for name in request.query_params:
        if name not in valid_names:
            listed_names = ", ".join(valid_names) or "none"
            raise HTTPException(422, f"{name}: there is no such parameter. Valid parameters: {listed_names}.")
        if len(request.query_params.getlist(name)) > 1:
            raise HTTPException(422, f"{name}: it is given more than once. Give one value.")
