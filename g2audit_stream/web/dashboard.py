"""Routes for the dashboard."""

from fastapi import APIRouter

router = APIRouter()
