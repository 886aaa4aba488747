"""Join lab results to scanned samples by sample id."""

from collections import defaultdict
from collections.abc import Iterable

from loamlight.lab.replicates import average_lab_replicates
from loamlight.lab.results import LabData, LabProperty, LabResult, LabSample, merge_lab_properties
from loamlight.spectra.samples import Sample, get_sample_id


def match_results_to_samples(results: Iterable[LabResult], samples: Iterable[Sample]) -> LabData:
    """Average each sample's lab replicates and attach them to its scans. Results without scans are ignored.

    An id that occurs several times in `samples` gives one `LabSample` per occurrence; `merge_duplicate_ids` later
    compares their spectra. Raises ConflictError if the results of one property differ in unit or method.
    """
    samples_by_id = defaultdict(list)
    for sample in samples:
        samples_by_id[get_sample_id(sample)].append(sample)
    lab_data = LabData()
    group_by_id = {}
    replicates: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.sample_id not in samples_by_id:
            continue
        # The lookup also creates an entry for a sample without numeric values, so that it is reported as excluded.
        values_by_property = replicates[result.sample_id]
        if result.value is not None:
            values_by_property[result.property].append(result.value)
            lab_property = LabProperty(result.unit, result.method)
            if lab_data.properties.setdefault(result.property, lab_property) != lab_property:
                # Called only to raise ConflictError. Method names that differ only in case are compatible.
                merge_lab_properties(lab_data.properties, {result.property: lab_property})
        if result.group:
            group_by_id[result.sample_id] = result.group
    averages, errors = average_lab_replicates(replicates)
    for sample_id, error in errors.items():
        lab_data.excluded_samples.append({"sample_id": sample_id, "reason": error})
    for sample_id, lab_values in averages.items():
        matching_samples = samples_by_id[sample_id]
        directories = sorted({scan.directory for sample in matching_samples for scan in sample})
        if len(matching_samples) > 1 and len(directories) > 1:
            examples = ", ".join(directories[:3])
            reason = f"Scans in several directories ({examples}) have this id. Group them with a scan list."
            lab_data.excluded_samples.append({"sample_id": sample_id, "reason": reason})
        elif not lab_values:
            lab_data.excluded_samples.append({"sample_id": sample_id, "reason": "Its row has no values."})
            lab_data.samples_without_values.append(LabSample(sample_id, matching_samples[0], {}))
        else:
            group = group_by_id.get(sample_id)
            lab_data.samples.extend(LabSample(sample_id, scans, lab_values, group) for scans in matching_samples)
    return lab_data
