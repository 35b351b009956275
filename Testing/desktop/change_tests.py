import csv

import numpy as np
import SimpleITK as sitk
import slicer
from cbct_correspondence.synthetic import synthetic_pair
from CBCTCorrespondenceLib.panel.changeSection import ChangeSection
from CBCTCorrespondenceLib.panel.studySection import StudySection
from panel_case import PanelCase
from slicer.util import arrayFromMarkupsControlPoints as positions


def drag(points, label, by):
    index = points.GetControlPointIndexByLabel(label)
    points.SetNthControlPointPosition(index, positions(points)[index] + by)


class MeasuringChange(PanelCase):
    def setUp(self):
        super().setUp()
        self.loadPair()
        slicer.util.updateVolumeFromArray(self.target, slicer.util.arrayFromVolume(self.reference.volume))
        self.section = self.panel.section(ChangeSection)

    def press(self, button):
        before = self.section.result
        self.click(button)
        self.waitForRun()
        self.assertIsNot(self.section.result, before, self.status)
        return self.section.result

    def test_nothing_is_superimposed_until_a_region_is_named(self):
        self.assertFalse(self.widget("superimposeButton").enabled)
        self.assertIn("stable region", self.widget("changeHintLabel").text)
        self.click("boxButton")
        self.settle()
        result = self.press("superimposeButton")
        self.assertNear(result.aligned.GetOrigin(), self.reference.volume.GetOrigin(), 0.3)
        self.assertTrue(self.widget("changeVerdictLabel").text.startswith("Good."))

    def test_a_dragged_point_reaches_the_table_the_page_and_the_saved_scene(self):
        self.widget("regionSelector").currentIndex = self.widget("regionSelector").findText("Maxilla")
        self.settle()
        drag(self.press("measureButton").laterLandmarks, "Pog", (0, 3, 0))
        table = self.press("measureButton").tables["landmarks"]
        self.assertEqual(slicer.app.applicationLogic().GetSelectionNode().GetActiveTableID(), table.GetID())
        self.assertTrue(self.section.save(str(self.folder / "patient")))
        with open(self.folder / "patient/landmarks.csv", newline="") as stream:
            (own,) = [row for row in csv.DictReader(stream) if row["later_point"] == "user"]
        self.assertNear(float(own["anterior_mm (scanner axes)"]), 3, 0.2)

        name, bundle = table.GetName(), str(self.folder / "scene.mrb")
        self.assertTrue(slicer.util.saveScene(bundle))
        self.scene.Clear()
        slicer.util.loadScene(bundle)
        self.settle()
        self.assertNear(max(slicer.util.arrayFromTableColumn(slicer.util.getNode(name), "total_mm")), 3, 0.2)
        self.assertEqual(self.widget("regionSelector").currentText, "Maxilla")


class ReviewingAStudy(PanelCase):
    def rows(self, name):
        with open(self.folder / "out" / name, newline="") as stream:
            return list(csv.DictReader(stream))

    def step(self, button):
        self.click(button)
        self.waitForRun()

    def test_cases_are_corrected_accepted_and_excluded_and_a_rerun_keeps_that(self):
        self.loadPair()
        self.panel.logic.saveTemplate(self.reference, self.folder / "template")
        sitk.WriteImage(synthetic_pair(spacing=2.0)[0].image, self.folder / "scan.nrrd")
        (self.folder / "cases.csv").write_text(
            "patient,first scan,later scan\nP1,scan.nrrd,scan.nrrd\nP2,scan.nrrd,lost.nrrd"
        )
        for edit, name in {"casesEdit": "cases.csv", "studyTemplateEdit": "template", "outputEdit": "out"}.items():
            self.widget(edit).text = str(self.folder / name)
        self.widget("regionsEdit").text = "Maxilla"
        self.settle()
        self.step("runStudyButton")
        cases, section = self.widget("caseList"), self.panel.section(StudySection)
        self.assertEqual(
            [cases.item(row).text() for row in range(cases.count)], ["P2: failed", "P1: good"], self.status
        )

        self.step("nextCaseButton")
        self.assertIn("lost.nrrd", self.widget("caseLabel").text)
        self.step("excludeButton")
        drag(section.case.points("target"), "Pog", np.array([0, 0, -4]))
        self.step("acceptButton")
        self.assertEqual(cases.item(1).text(), "P1: good, corrected, accepted", self.status)
        self.assertEqual(self.scene.GetNumberOfNodesByClass("vtkMRMLScalarVolumeNode"), 4)
        self.assertIs(self.settings.target, self.target)

        self.step("runStudyButton")
        self.assertEqual([row["review"] for row in self.rows("summary.csv")], ["accepted", "excluded"])
        (chin,) = [row for row in self.rows("change.csv") if row["name"] == "Pog" and "superior" in row["quantity"]]
        self.assertNear(float(chin["value"]), -4, 0.2)
