"""Measures one forward pass by the gradient that comes back."""

from __future__ import annotations

from collections import deque
from typing import Any

from inspector.probe.libraries import computed_in, is_whole, model_part, table_rows, torch
from inspector.probe.records import MASK_NAMES, NO_GRADIENT, NO_SINGLE_TARGET
from inspector.probe.taps.calls import Call, batch_layout, find_callers, nearest_argument, per_row_targets
from inspector.probe.taps.loader import Match

_NEAR_THE_LOSS = 100


class ForwardPass:
    """One batch's way through the model, and the gradient that came back."""

    def __init__(self, calls: list[Call], ids: Any, table: Any) -> None:
        self.root, self.backbone, self.table = calls[0].module, calls[-1].module, table
        self.ids, self.rows = ids.detach().cpu().clone(), table_rows(table)
        self.record: dict[str, Any] = {"input_ids": self.ids.tolist(), **batch_layout(calls, ids.shape)}
        self.masks = {name: nearest_argument(calls, name, ids.shape) for name in MASK_NAMES}
        self.masks = {name: mask.long().tolist() for name, mask in self.masks.items() if mask is not None}
        outer = calls[0].named
        self._per_row = per_row_targets(outer, outer["input_ids"] if torch.is_tensor(outer.get("input_ids")) else ids)
        self.callers = find_callers()
        self.model: Any = None
        self.match: Match | None = None
        """The loader's batch that the ids came in."""
        self.reached: Any = None
        """Where gradient arrived at the last hidden state."""
        self.is_finite = True
        self.called_head = self.head_was_reached = False
        self._heads: list[tuple[object, set[int]]] = []
        """For each output layer's call: a mark, and the modules around it. A held call would leak its tensors."""
        self.pulls: Pulls | None = None
        self.sums: Any = None
        """Of each row's hidden gradient."""

    def watch(self, hidden: Any) -> None:
        """Virtual tokens of prompt tuning stand before the ids. The last of them predicts the first id."""
        self._shape, states = hidden.shape[:2], hidden.detach()[:, -self.ids.shape[1] :]
        self.record["may_underflow"] = torch.float16 in computed_in(hidden)
        hidden.register_hook(lambda gradient: self._at_hidden(states, gradient))

    def watch_logits(self, logits: Any, calls: list[Call]) -> None:
        """The first logits that get gradient count, since later ones may be for the token after next.

        Of nested output layers the outermost takes the place of the others.
        """
        self.called_head = True
        is_aligned = logits.shape[:-1] == self._shape
        head = object(), {id(call.module) for call in calls[:-1]}
        self._heads = [*(other for other in self._heads if id(calls[-1].module) not in other[1]), head]

        def arrived(gradient: Any) -> None:
            self.head_was_reached = True
            if is_aligned and gradient is not None and head in self._heads:
                if head is not self._heads[-1]:
                    self._heads, self.pulls = self._heads[: self._heads.index(head) + 1], None
                self.record["may_underflow"] |= gradient.dtype == torch.float16
                self._add(Pulls.from_logits(gradient.detach()[:, -self.ids.shape[1] :]))

        if logits.requires_grad:
            logits.register_hook(arrived)

    def _at_hidden(self, states: Any, gradient: Any) -> None:
        """The gradient is read at once, because fused kernels write over it."""
        if gradient is None:
            return
        gradient = gradient.detach()[:, -self.ids.shape[1] :]
        reached = gradient.ne(0).any(-1).cpu()
        self.reached = reached if self.reached is None else self.reached | reached
        self.is_finite &= bool(gradient.isfinite().all())
        self.sums = gradient.sum(1).float().cpu()
        head = model_part(self.model, "get_output_embeddings")
        if (self.pulls is None or self.pulls.is_solved) and head is not None:
            self._add(Pulls.from_hidden(states, gradient, head))

    def _add(self, pulls: Pulls) -> None:
        """A loss that is applied in parts sends several gradients."""
        if self.pulls is not None:
            pulls.targets = torch.where(pulls.targets == NO_GRADIENT, self.pulls.targets, pulls.targets)
        self.pulls = pulls

    @property
    def trains_tokens(self) -> bool:
        """A classifier has no output layer, and a reward head on a language model leaves that layer unused."""
        if self.pulls is None:
            return False
        if self.head_was_reached or (self.pulls.targets >= 0).any():
            return True
        return not self.called_head and int(self.reached.sum(1).max()) != 1

    @property
    def says_nothing(self) -> bool:
        """A batch whose own labels are all masked is a finding. Other steps without gradient may be chance."""
        labels = self.masks.get("labels")
        is_masked = labels is not None and all(label == NO_GRADIENT for row in labels for label in row[1:])
        return not self.is_finite or not (self.reached.any() or is_masked)

    def result(self) -> dict[str, Any]:
        record = {**self.record, "masks": self.masks}
        if self.match:
            record["loaded"] = {"ids": self.match.name, "tables": self.match.tables()}
            record["column"] = self.match.name[:200]
        if self.reached is None or not self.is_finite:
            return {**record, "trains": "unknown"}
        if self.pulls is None or not self.trains_tokens:
            return {
                **record,
                "trains": "scores",
                "per_row": {**(self.match.per_row if self.match else {}), **self._per_row},
            }
        pulls, ids = self.pulls, self.ids
        # Label smoothing pushes away from a rival of the target, which no loss does on purpose.
        is_near = torch.stack([pulls.targets == ids.roll(-step, 1) for step in range(3)]).any(0)
        targets = pulls.targets.masked_fill((pulls.signs < 0) & ~is_near, NO_SINGLE_TARGET)
        record.update(targets=targets.tolist(), directions=pulls.signs.sum(1).sign().tolist(), is_exact=pulls.is_exact)
        return {**record, "trains": "tokens", "is_sampled": pulls.is_solved}


def skips_small_gradients(losses: Any) -> bool:
    """Cut cross-entropy does so on purpose. Its step stands among the first of the backward pass."""
    waiting = deque(
        getattr(loss, "grad_fn", None) for loss in (losses if isinstance(losses, (list, tuple)) else [losses])
    )
    for _ in range(_NEAR_THE_LOSS):
        if waiting and (step := waiting.popleft()) is not None:
            if "LinearCrossEntropy" in type(step).__name__:
                return True
            waiting.extend(earlier for earlier, _ in step.next_functions)
    return False


def are_ranked(passes: list[ForwardPass]) -> bool:
    """A ranking loss pushes the scores of the first half of the rows up by as much as those of the second half down."""
    if any(seen.reached is None or seen.trains_tokens or seen.backbone is not passes[0].backbone for seen in passes):
        return False
    sums = torch.cat([seen.sums for seen in passes])
    first, second = sums[: len(sums) // 2], sums[len(sums) // 2 :]
    # A value head on a language model has dropout before it.
    tolerance = 0.7 if passes[0].called_head else 0.02
    return first.shape == second.shape and bool(((first + second).norm(dim=1) < tolerance * first.norm(dim=1)).all())


class Pulls:
    """For each position, the id that the loss pulls its prediction towards, or pushes it away from."""

    _CHUNK = 2**22
    """Numbers that are worked on at once."""
    _MOST_SOLVED, _FEWEST_SOLVED, _SOLVING_PRODUCTS = 256, 32, 2e9

    def __init__(self, reached: Any, is_solved: bool) -> None:
        self.targets = torch.where(reached.cpu(), NO_SINGLE_TARGET, NO_GRADIENT)
        self.signs = torch.zeros_like(self.targets)
        self.is_solved = is_solved
        self.is_exact = True
        """False under label smoothing or distillation, where a target is only the likeliest one."""

    @classmethod
    def from_logits(cls, gradient: Any) -> Pulls:
        """Cross-entropy's gradient is `p - onehot`, times a weight: the target has half of it, with the odd sign."""
        parts = [part for row in gradient for part in row.split(max(1, cls._CHUNK // row.shape[-1]))]
        columns = zip(*((*part.max(-1), *part.min(-1), part.abs().sum(-1, dtype=torch.float32)) for part in parts))
        high, highest, low, lowest, total = (torch.cat(column).view(gradient.shape[:2]).cpu() for column in columns)
        pulls = cls(total != 0, is_solved=False)
        high, low = high.float(), -low.float()
        top, is_pulled = torch.maximum(high, low), low >= high
        share = top / total
        # Rounding spoils the small gradient of a token that is predicted well.
        is_large = top > top.nan_to_num(0, 0, 0).max() / 1000
        # Where the model hesitates between two tokens, a pull to one looks like a push from the other.
        is_clear = is_large & (share > 0.4) & (share < 0.6) & (torch.minimum(high, low) < 0.9 * top)
        pulls.targets = torch.where(is_clear, torch.where(is_pulled, lowest, highest), pulls.targets)
        pulls.signs = torch.where(is_pulled, 1, -1) * is_clear
        pulls.is_exact = bool(is_large.any()) and float((share[is_large] - 0.5).abs().median()) < 0.01
        pulls._settle_last(lowest[:, -1])
        return pulls

    @classmethod
    def from_hidden(cls, states: Any, gradient: Any, head: Any) -> Pulls:
        """A fused loss makes no logits. The hidden gradient is then parallel to `p @ W - W[target]`.

        That is solved at a sample of positions, since each costs more than the output layer does.
        """
        pulls = cls(gradient.ne(0).any(-1), is_solved=True)
        weight = getattr(head, "weight", None)
        places = (pulls.targets != NO_GRADIENT).nonzero()
        if not len(places) or not is_whole(weight) or weight.shape[1] != gradient.shape[-1]:
            return pulls
        count = int(min(cls._MOST_SOLVED, max(cls._FEWEST_SOLVED, cls._SOLVING_PRODUCTS / weight.numel())))
        is_sampled = places[:, 1] == gradient.shape[1] - 1
        is_sampled[torch.linspace(0, len(places) - 1, count).long()] = True
        rows, columns = places[is_sampled].T
        with torch.no_grad(), torch.autocast(weight.device.type, enabled=False):
            cosines = cls._cosines(states[rows, columns], gradient[rows, columns], weight, getattr(head, "bias", None))
            (best, second), order = (part.T.cpu() for part in cosines.abs().topk(2))
            signs = cosines.gather(1, order[0][:, None].to(cosines.device))[:, 0].sign().long().cpu()
        is_clear = (best > 0.99) & (second < 0.97)
        pulls.targets[rows, columns] = torch.where(is_clear, order[0], NO_SINGLE_TARGET)
        pulls.signs[rows, columns] = signs * is_clear
        last = torch.full_like(pulls.targets[:, -1], NO_SINGLE_TARGET)
        is_last = (columns == gradient.shape[1] - 1) & (best > 0.99)
        last[rows[is_last]] = cosines[is_last].argmax(-1).cpu()
        pulls._settle_last(last)
        return pulls

    @classmethod
    def _cosines(cls, states: Any, gradient: Any, weight: Any, bias: Any) -> Any:
        states, gradient = (part.to(weight.device, torch.float32) for part in (states, gradient))
        # Squares of a tiny gradient would underflow.
        gradient = torch.nn.functional.normalize(gradient / gradient.abs().amax(-1, keepdim=True), dim=-1)
        size = max(1, cls._CHUNK // weight.shape[1])
        blocks = weight.detach().split(size)
        logits = torch.cat([states @ block.float().T for block in blocks], 1)
        chances = (logits if bias is None else logits + bias).softmax(-1).split(size, 1)
        mean: Any = sum(chance @ block.float() for chance, block in zip(chances, blocks))
        along = (gradient * mean).sum(-1, keepdim=True)
        cosines = [(along - gradient @ block.float().T) / torch.cdist(mean, block.float()) for block in blocks]
        # The distance to a token that is predicted with certainty is rounding noise.
        return (joined := torch.cat(cosines, 1).nan_to_num_(0, 0, 0)).masked_fill_(joined.abs() > 1.01, 0)

    def _settle_last(self, pulled: Any) -> None:
        """No id follows the last position to say what it predicts, so the likelier reading is taken."""
        last = self.targets[:, -1]
        self.targets[:, -1] = torch.where((last == NO_SINGLE_TARGET) & (self.signs.sum(1) >= 0), pulled, last)
