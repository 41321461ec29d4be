"""Checks measured tables with Great Expectations, and writes Data Docs."""

from importlib import resources
from pathlib import Path

import great_expectations as gx
import pandas as pd
import yaml
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from wayforge.data.measures import measure_file
from wayforge.data.schema import Description

_MOST_NAMED = 20


def validate_tables(tables: dict[str, pd.DataFrame], docs: Path) -> list[str]:
    """A sentence for each expectation that failed, naming the episodes at fault. `docs/index.html` has the detail."""
    if "scenes" in tables:
        # The regions of one site share it rightly, as long as each is in the split of its name.
        scenes = tables["scenes"]
        whole, _, region = (column for _, column in scenes["fingerprint"].str.partition("#").items())
        used = scenes["split"].mask(region == scenes["split"], "regions")
        tables = tables | {"scenes": scenes.assign(splits=used.groupby(whole).transform("nunique"))}
    site = {
        "class_name": "SiteBuilder",
        "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(docs.resolve())},
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    context = gx.get_context(
        DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(),
            data_docs_sites={"local": site},
            analytics_enabled=False,
            progress_bars=ProgressBarsConfig(globally=False),
        ),
        mode="ephemeral",
    )
    source, failures = context.data_sources.add_pandas("dataset"), []
    suites = yaml.safe_load(resources.files("wayforge.data").joinpath("suites.yaml").read_bytes())
    for name, table in tables.items():
        expectations = [
            ExpectationConfiguration(rule.pop("type"), description=rule.pop("description"), kwargs=rule)
            for rule in suites[name]
        ]
        check = gx.ValidationDefinition(
            name=name,
            data=source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name),
            suite=context.suites.add(gx.ExpectationSuite(name, expectations)),
        )
        outcome = context.validation_definitions.add(check).run(
            batch_parameters={"dataframe": table},
            result_format={"result_format": "COMPLETE", "return_unexpected_index_query": False},
        )
        for result in outcome.results:
            if not result.success:
                culprits = _name(name, table.loc[result.result.get("unexpected_index_list", [])])
                failures.append(f"Expected: {result.expectation_config.description}. Broken by {culprits}.")
    context.build_data_docs()
    return failures


def validate_dataset(folder: Path, docs: Path) -> list[str]:
    parts = [measure_file(folder, number) for number in range(len(Description.read(folder).files))]
    names = dict.fromkeys(name for part in parts for name in part)
    return validate_tables(
        {name: pd.concat([part[name] for part in parts if name in part], ignore_index=True) for name in names}, docs
    )


def _name(table: str, rows: pd.DataFrame) -> str:
    if "episode" in rows:
        return "episodes " + _some(rows["episode"].unique().tolist())
    if table == "scenes":
        return _some(
            [
                f"{row.name} in {row.split}" + (f" (episodes {_some(list(row.episodes))})" if len(row.episodes) else "")
                for row in rows.itertuples()
            ]
        )
    return _some([f"{row.name}: {row.schema_problem}" for row in rows.itertuples()])


def _some(items: list) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(map(str, items[:_MOST_NAMED])) + more
