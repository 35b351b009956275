import os
import re
import signal
from pathlib import Path

import qt
import SampleData
import SimpleITK as sitk
import slicer
from CBCTCorrespondenceLib.logic.result import TransferResult
from CBCTCorrespondenceLib.logic.workerProcess import worker
from CBCTCorrespondenceLib.panel.inputsSection import InputsSection
from CBCTCorrespondenceLib.panel.startSection import SAMPLE_NAME
from CBCTCorrespondenceLib.panel.templateSection import TemplateSection
from CBCTCorrespondenceLib.panel.trainingSection import TrainingSection
from panel_case import PanelCase

REPOSITORY = Path(__file__).parents[2]


class Choosing(PanelCase):
    def test_a_disabled_apply_says_what_is_missing_until_the_obvious_inputs_are_preselected(self):
        self.assertFalse(self.widget("applyButton").enabled)
        self.assertIn("Choose the reference", self.widget("hintLabel").text)
        self.assertFalse(self.widget("introductionLabel").isHidden())

        self.loadPair()

        self.assertTrue(self.widget("applyButton").enabled)
        self.assertEqual(self.settings.reference.nodes, self.reference.nodes)
        self.assertIs(self.widget("targetSelector").currentNode(), self.target)
        self.widget("forestEdit").text = str(self.folder / "absent.npz")
        self.assertFalse(self.widget("applyButton").enabled)
        self.assertIn("forest file", self.widget("hintLabel").text)

    def test_deleting_a_chosen_scan_does_not_choose_another(self):
        self.loadPair()
        slicer.modules.volumes.logic().CloneVolume(self.target, "Another patient")
        self.settle()

        self.scene.RemoveNode(self.target)
        self.settle()

        self.assertIsNone(self.widget("targetSelector").currentNode())
        self.assertIn("Choose the target", self.widget("hintLabel").text)

    def test_the_sample_comes_through_sample_data_or_is_generated_when_offline(self):
        source = SampleData.SampleDataLogic().sourceForSampleName(SAMPLE_NAME)
        cache = self.scene.GetCacheManager()
        self.addCleanup(cache.SetRemoteCacheDirectory, cache.GetRemoteCacheDirectory())
        self.addCleanup(vars(source).update, dict(vars(source)))
        cache.SetRemoteCacheDirectory(str(self.folder / "cache"))
        local = self.folder / "scan.gipl.gz"
        source.uris, source.checksums = [local.as_uri()] * 2, [None] * 2

        self.click("sampleButton")
        self.waitForRun()
        self.assertIn("synthetic", self.status)
        self.assertEqual(len(self.settings.reference.nodes), 3)

        sitk.WriteImage(sitk.Image([8, 8, 8], sitk.sitkInt16), local)
        self.click("sampleButton")
        self.waitForRun()
        self.assertEqual(
            [self.settings.reference.volume.GetName(), self.settings.target.GetName()], [*source.nodeNames]
        )

    def test_a_reference_made_from_the_checklist_is_saved_loaded_and_fused_with_another(self):
        self.loadPair()
        self.click("checklistButton")
        checklist = self.settings.reference.items[-1]
        slicer.util.clickAndDrag(slicer.app.layoutManager().sliceWidget("Red"), start=(200, 200), end=(200, 200))
        self.settle()
        self.assertTrue(self.widget("checklist").item(0).text().startswith("✓  N "))
        self.assertTrue(self.widget("placingLabel").text.startswith("Sella"))
        self.assertEqual(checklist.GetNumberOfDefinedControlPoints(), 1)
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()

        self.panel.section(TemplateSection).saveTemplate(str(self.folder))
        self.click("addReferenceButton")
        self.panel.section(InputsSection).loadTemplate(str(self.folder))
        self.settle()
        result = self.apply()

        self.assertEqual([len(reference.nodes) for reference in result.references], [4, 4])
        self.assertEqual([node.GetName() for node in result.markups], ["Landmarks", checklist.GetName()])
        self.assertIn("2 of 2", self.widget("verdictLabel").text)

    def test_a_reloaded_module_shows_the_same_choices_and_a_result_from_the_console(self):
        self.loadPair()
        slicer.util.reloadScriptedModule("CBCTCorrespondence")
        result = slicer.util.getModuleWidget("CBCTCorrespondence").logic.transferFrom([self.reference], self.target)
        self.settle()

        self.assertIs(self.widget("targetSelector").currentNode(), self.target)
        self.assertIs(self.widget("resultSelector").currentNode(), result.record)


class Training(PanelCase):
    def learn(self, name, update=False):
        self.assertTrue(self.widget("updateButton" if update else "trainButton").enabled)
        self.panel.section(TrainingSection).learn(str(self.folder / name), update)

    def test_a_forest_is_trained_on_a_ticked_scan_chosen_and_updated_and_cancel_leaves_no_file(self):
        self.loadPair()
        self.assertFalse(self.widget("trainButton").enabled)
        self.widget("trainingScanList").item(0).setCheckState(qt.Qt.Checked)
        self.assertFalse(self.widget("updateButton").enabled)
        self.assertIn("Train your own", self.widget("updateLabel").text)

        self.learn("first.npz")
        self.waitForRun()
        self.assertRegex(self.widget("forestFactsLabel").text, r"Oblique forest; trees: \d+; scans: 1$")
        self.learn("second.npz", update=True)
        self.waitForRun()
        self.assertTrue(self.widget("forestFactsLabel").text.endswith("scans: 2"), self.status)
        self.assertEqual(self.apply().forestPath, str(self.folder / "second.npz"))

        self.learn("third.npz")
        self.waitUntil(lambda: self.status == "Growing trees" or not self.panel.runner.busy)
        self.click("cancelButton")
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["first.npz", "second.npz"])


class Running(PanelCase):
    def startWithColdWorker(self):
        worker.stop()
        self.click("applyButton")
        self.waitUntil(lambda: worker.processId)

    def test_after_cancel_a_killed_worker_or_bad_input_the_scene_is_as_it_was_and_apply_works(self):
        self.loadPair()
        count = self.scene.GetNumberOfNodes()

        self.startWithColdWorker()
        self.assertFalse(self.widget("progressBar").isHidden())
        self.click("cancelButton")
        self.assertFalse(worker.running or self.panel.runner.busy)
        self.assertIn("Cancelled", self.status)

        self.startWithColdWorker()
        os.kill(worker.processId, signal.SIGTERM)
        self.waitForRun()
        self.assertIn("ended unexpectedly", self.status)

        voxels = slicer.util.arrayFromVolume(self.target)
        kept, voxels[:] = voxels.copy(), 0
        self.click("applyButton")
        self.waitForRun()
        self.assertIn("Synthetic target", self.status)

        self.assertEqual(self.scene.GetNumberOfNodes(), count)
        voxels[:] = kept
        self.assertEqual(self.apply().verdict, "good")

    def test_deleting_an_input_or_closing_the_scene_stops_the_run(self):
        self.loadPair()
        for interfere, cause in [
            (lambda: self.scene.RemoveNode(self.reference.segmentation), "Jaws was deleted"),
            (self.scene.Clear, "scene was closed"),
        ]:
            self.startWithColdWorker()
            interfere()
            self.settle()
            self.assertFalse(worker.running or self.panel.runner.busy)
            self.assertIn(cause, self.status)
            self.assertEqual(TransferResult.allIn(self.scene), [])

    def test_the_console_examples_of_the_manual_run(self):
        pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
        blocks = [re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL) for page in pages]
        examples = {block for page in blocks for block in page if "import CBCTCorrespondenceLogic" in block}
        self.assertTrue(examples)
        for example in examples:
            self.scene.Clear()
            exec(example, {"slicer": slicer})
            self.assertEqual(TransferResult.allIn(self.scene)[0].verdict, "good")
