// Keeps a reader's place in a list that changes: at its end if they follow it, or else where they are.

export function readersPlace(scroller, list, { endIsLatest, moved }) {
  let following = true;
  let [top, size, pressed] = [0, "", false];

  function track() {
    // A change of size scrolls too, and that is not the reader's doing.
    const resized = size !== (size = `${scroller.clientWidth} ${scroller.clientHeight}`);
    if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8) following = endIsLatest();
    else if (scroller.scrollTop < top && !resized) following = false;
    top = scroller.scrollTop;
  }

  function pin() {
    const selection = getSelection();
    const selecting = !selection.isCollapsed && list.contains(selection.anchorNode);
    if (following && !pressed && !selecting) scroller.scrollTop = scroller.scrollHeight;
    top = scroller.scrollTop;
  }

  function through(change) {
    track();
    const edge = scroller.getBoundingClientRect().top;
    const anchor = [...list.children].find((node) => node.getBoundingClientRect().bottom > edge);
    const offset = anchor?.getBoundingClientRect().top;
    change();
    if (anchor?.isConnected) scroller.scrollTop += anchor.getBoundingClientRect().top - offset;
    pin();
    moved();
  }

  const listening = new AbortController();
  const resizing = new ResizeObserver(() => (track(), pin()));
  resizing.observe(scroller);
  scroller.addEventListener("scroll", () => (track(), moved()));
  scroller.addEventListener("pointerdown", () => (pressed = true));
  list.addEventListener("click", ({ target }) => target.closest("summary") && (following = false));
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, () => setTimeout(() => (pressed = false)), { signal: listening.signal });
  }
  return {
    through,
    follows: () => following,
    go(toEnd) {
      following = toEnd;
      top = scroller.scrollTop = toEnd ? scroller.scrollHeight : 0;
      moved();
    },
    close: () => (listening.abort(), resizing.disconnect()),
  };
}
