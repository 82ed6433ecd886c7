"""Decides when a run's requests and its outro come up, and when they go away."""

import time
from collections.abc import Callable

from textual.screen import Screen

from playbill_actors.protocol.frames import Reply
from playbill_actors.runs.listing import LIVE
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.approval_screen import ApprovalScreen
from playbill_hosts.dashboard.composer import Composer
from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.forms import budget_form, cap_form
from playbill_hosts.dashboard.outro_screen import OutroScreen
from playbill_hosts.dashboard.question_screen import QuestionScreen
from playbill_hosts.dashboard.services import DashboardServices
from playbill_projections.answering import can_be_raised
from playbill_projections.run_state import Pending

TYPING_PAUSE = 1.0
"""A dialog waits this long after a key, so that typing cannot answer it by accident."""


class Prompter:
    """Opens and closes the dialogs of one run's screen, as each new `View` requires."""

    def __init__(
        self,
        screen: Screen[None],
        composer: Composer,
        services: DashboardServices,
        info: RunInfo,
        send: Callable[[Reply | None], object],
        after_outro: Callable[[str | None], None],
    ) -> None:
        self._screen, self._composer, self._services, self._info = screen, composer, services, info
        self._send, self._after_outro = send, after_outro
        self._view: View | None = None
        self._asking: ApprovalScreen | QuestionScreen | None = None
        self._offered: set[str] = set()
        self._owes_outro = any(run.run_id == info.id for run in services.port.runs)
        self._held_back = False

    def show(self, view: View) -> None:
        before, self._view = self._view, view
        if before and before.live and view.live and before.status in ("waiting", "queued"):
            # A worker may take the run and finish it between two looks.
            self._owes_outro |= view.status in ("success", "failed")
        self.attend()

    def attend(self) -> None:
        if (view := self._view) is None or not view.live:
            return
        self._owes_outro |= view.status == "running"
        waiting = {p.request.id: p for p in view.snapshot.pending if self._can_answer(view, p)}
        self._offered &= waiting.keys()
        if self._asking and self._asking.request.id not in waiting:
            self._asking.finish(None)
        pending = next((p for name, p in waiting.items() if name not in self._offered), None)
        over = self._owes_outro and view.status not in (*LIVE, "crashed")
        if not (pending or over) or not self._screen.is_active or not self._may_interrupt():
            return
        self._owes_outro &= not over
        if not self._screen.app.app_focus:
            self._screen.app.bell()
        if pending:
            approves = pending.request.kind in ("permission", "gate")
            self._asking = ApprovalScreen(pending) if approves else QuestionScreen(pending)
            self._offered.add(pending.request.id)
            self._screen.app.push_screen(self._asking, self._answered)
        else:
            self._screen.app.push_screen(OutroScreen(view.snapshot), self._after_outro)

    def _can_answer(self, view: View, pending: Pending) -> bool:
        request = pending.request
        if view.status not in ("running", "waiting") or request.kind == "budget":
            return False
        # A secret is never stored, so it cannot travel through the inbox of another process.
        secret = any(question.sensitive for question in request.questions)
        return self._services.port.answering.get(self._info.id, not secret)

    def _may_interrupt(self) -> bool:
        left = self._composer.typed_at + TYPING_PAUSE - time.monotonic()
        if left > 0 and not self._held_back:
            self._held_back = True
            self._screen.set_timer(left, self._look_again)
        return left <= 0 and not self._screen.has_class("past")

    def _look_again(self) -> None:
        self._held_back = False
        self.attend()

    def _answered(self, reply: Reply | None) -> None:
        self._asking = None
        if reply:
            self._send(reply)

    def answer(self) -> None:
        """Bring back what was put off, or else do what it takes to get at the request."""
        if (view := self._view) is None or not view.snapshot.pending:
            return
        if any(self._can_answer(view, pending) for pending in view.snapshot.pending):
            self._offered.clear()
            self._composer.typed_at = 0.0
            self.attend()
        elif view.status == "running":
            self._screen.notify("Only the frontend that is live on this run can answer that.")
        else:
            self.resume()

    def resume(self) -> None:
        if (view := self._view) is None or view.status == "running":
            return
        snapshot = view.snapshot
        self._offered.clear()
        if any(pending.request.option == "--batch-cost" for pending in snapshot.pending):
            self._screen.app.push_screen(cap_form(self._services, self._info, snapshot.reason))
        elif any(can_be_raised(pending.request) for pending in snapshot.pending):
            form = budget_form(
                self._services, self._info, snapshot.settings.budget, snapshot.reason
            )
            self._screen.app.push_screen(form)
        else:
            self._send(None)
