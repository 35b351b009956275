"""What the user has chosen in the panel. It lives in a parameter node, and so is saved with the scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import slicer
from cbct_correspondence.errors import InputError

from ..i18n import _
from .forests import factsOf
from .reference import Reference, link, storedReferences, storeReferences
from .result import TransferResult

_MODULE = "CBCTCorrespondence"


@dataclass
class Settings:
    node: slicer.vtkMRMLScriptedModuleNode

    @classmethod
    def of(cls, scene: slicer.vtkMRMLScene) -> Self:
        node = scene.GetSingletonNode(_MODULE, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetName(_MODULE)
            node.SetSingletonTag(_MODULE)
            node = scene.AddNode(node)
        return cls(node)

    @property
    def reference(self) -> Reference:
        """The one being edited. Its scan may be None."""
        return next(iter(storedReferences(self.node)), Reference(None))

    @reference.setter
    def reference(self, reference: Reference) -> None:
        storeReferences(self.node, [reference, *self.furtherReferences])

    @property
    def furtherReferences(self) -> list[Reference]:
        return [reference for reference in storedReferences(self.node)[1:] if reference.volume]

    @furtherReferences.setter
    def furtherReferences(self, references: Sequence[Reference]) -> None:
        storeReferences(self.node, [self.reference, *references])

    @property
    def references(self) -> list[Reference]:
        """All that Apply would use, in the order chosen."""
        return [reference for reference in [*self.furtherReferences, self.reference] if reference.volume]

    @property
    def target(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        return self.node.GetNodeReference("target")

    @target.setter
    def target(self, volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        link(self.node, "target", [volume])

    @property
    def result(self) -> TransferResult | None:
        """The one under review."""
        record = self.node.GetNodeReference("result")
        return TransferResult(record) if record else None

    @result.setter
    def result(self, result: TransferResult | None) -> None:
        link(self.node, "result", [result and result.record])

    @property
    def forest(self) -> str:
        """A file's path, or nothing for the shipped forest."""
        return self.node.GetParameter("forest")

    @forest.setter
    def forest(self, path: str) -> None:
        self.node.SetParameter("forest", path)

    @property
    def opensReview(self) -> bool:
        return self.node.GetParameter("opensReview") != "false"

    @opensReview.setter
    def opensReview(self, opens: bool) -> None:
        self.node.SetParameter("opensReview", "true" if opens else "false")

    def whatIsMissing(self) -> str | None:
        """Why Apply cannot run."""
        if not self.references:
            return _("Choose the reference: the scan that has the segments or landmarks.")
        if self.target is None:
            return _("Choose the target: the scan to carry them to.")
        if any(reference.volume is self.target for reference in self.references):
            return _("Choose a target that is not a reference.")
        try:
            factsOf(self.forest)
        except InputError as error:
            return _("Choose another forest file under Advanced, or none. {cause}").format(cause=error)
        return None

    def whatIsOdd(self) -> str | None:
        """What the user should know before pressing Apply."""
        for reference in self.references:
            if oddity := reference.madeElsewhere():
                return oddity
        if all(len(reference.nodes) == 1 for reference in self.references):
            return _("Nothing is chosen to carry, so Apply will give only the transform.")
        return None
