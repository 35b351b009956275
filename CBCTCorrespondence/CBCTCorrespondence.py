"""The module's entry. The work is in `CBCTCorrespondenceLib`, which is imported only when it is needed."""

from typing import Any

import CBCTCorrespondenceLib
import slicer
from CBCTCorrespondenceLib.i18n import _


def __getattr__(name: str) -> Any:
    """`CBCTCorrespondenceLogic` and `Reference`."""
    return getattr(CBCTCorrespondenceLib, name)


if hasattr(slicer, "app"):  # slicer-core has the scene and our logic, but no application.
    from slicer.i18n import translate
    from slicer.ScriptedLoadableModule import (
        ScriptedLoadableModule,
        ScriptedLoadableModuleTest,
        ScriptedLoadableModuleWidget,
    )

    class CBCTCorrespondence(ScriptedLoadableModule):
        def __init__(self, parent: Any) -> None:
            super().__init__(parent)
            parent.title = _("CBCT Correspondence")
            parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
            parent.dependencies = ["Markups", "Models", "Segmentations", "Tables", "Transforms", "Volumes"]
            parent.contributors = ["The CBCT Correspondence contributors"]
            parent.helpText = _(
                "<p>Carries segments, landmarks and models from one cone-beam CT, the <i>reference</i>, to another, "
                "the <i>target</i>, and says how far each can be trusted. The scans need no alignment.</p>"
                "<ol><li>Choose a reference that has segments or landmarks, or load a template. If you have none, "
                "see <i>Make a reference</i>.</li><li>Choose the target, and press <i>Apply</i>.</li>"
                "<li>Read the verdict. Click the doubtful landmarks, and drag them where they belong.</li></ol>"
                "<p>This is research software, not a medical device. Check every result.</p>"
            )
            parent.acknowledgementText = _(
                "The matching follows the clustering forests of Pei et al. (MICCAI 2017) and Sun et al. (BMVC 2018)."
            )

    class CBCTCorrespondenceWidget(ScriptedLoadableModuleWidget):
        def setup(self) -> None:
            from CBCTCorrespondenceLib.panel.panel import Panel

            super().setup()
            self.panel = Panel(self.layout)
            self.logic = self.panel.logic
            if self.parent.isEntered:  # After a reload, Slicer does not call `enter` again.
                self.enter()

        def enter(self) -> None:
            self.panel.enter()

        def exit(self) -> None:
            self.panel.exit()

        def cleanup(self) -> None:
            self.panel.cleanup()

    class CBCTCorrespondenceTest(ScriptedLoadableModuleTest):
        def test_landmarks_of_the_synthetic_pair_are_carried_to_their_true_places(self) -> None:
            import numpy as np
            from cbct_correspondence.synthetic import synthetic_pair
            from CBCTCorrespondenceLib.logic.spaces import RAS_TO_LPS

            slicer.mrmlScene.Clear()
            logic, spacing = CBCTCorrespondenceLib.CBCTCorrespondenceLogic(), 1.5
            reference, target = logic.loadDemo(spacing)
            result = logic.transferFrom([reference], target)

            truth = np.array(list(synthetic_pair(spacing=spacing)[1].landmarks.values())) @ RAS_TO_LPS[:3, :3]
            carried = slicer.util.arrayFromMarkupsControlPoints(result.markups[0], world=True)
            self.assertLess(np.linalg.norm(carried - truth, axis=1).mean(), 1.0)
            self.assertEqual(result.segmentation.GetSegmentation().GetNumberOfSegments(), 2)
