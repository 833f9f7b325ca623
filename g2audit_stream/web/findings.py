"""Routes for findings."""

from fastapi import APIRouter

router = APIRouter()
