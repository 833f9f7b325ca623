"""Routes for the metrics."""

from fastapi import APIRouter

router = APIRouter()
