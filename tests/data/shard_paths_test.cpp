#include "data/shard_paths.h"

#include <gmock/gmock.h>

#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Use = DataSource::Use;

class ShardPaths : public ::testing::Test {
 protected:
  std::vector<std::string> find(const std::vector<std::string>& paths, Use use = Use::training) {
    DataSource source{.use = use, .place = "run.yaml line 3: train_data"};
    for (const std::string& path : paths) source.paths.push_back(folder.path / path);
    std::vector<std::string> names;
    for (const Path& path : find_shards(source)) names.push_back(path.lexically_relative(folder.path));
    return names;
  }

  ScratchFolder folder;
};

TEST_F(ShardPaths, AMixedFolderGivesEachKeyItsOwnKind) {
  for (const char* name : {"d/my_test_text_training_1.hdf5", "d/my_test_text_training_0.hdf5", "d/a_test_0.hdf5"}) {
    folder.write(name);
  }
  for (const char* path : {"d", "d/*"}) {
    EXPECT_THAT(find({path}), ElementsAre("d/my_test_text_training_0.hdf5", "d/my_test_text_training_1.hdf5"));
    EXPECT_THAT(find({path}, Use::evaluation), ElementsAre("d/a_test_0.hdf5"));
  }
  EXPECT_THAT(find({"d/a_test_0.hdf5"}), ElementsAre("d/a_test_0.hdf5"));
}

TEST_F(ShardPaths, KnowsThePeersNamesForHeldOutShards) {
  const std::vector<std::pair<std::string, std::string>> pairs = {{"train_shard_0.hdf5", "test_shard_0.hdf5"},
                                                                  {"part_00000_of_00002.hdf5", "part_eval_10k.hdf5"},
                                                                  {"training/part-0.hdf5", "eval/part-0.hdf5"},
                                                                  {"Wiki-Train-0.h5", "Wiki-Validation0.h5"},
                                                                  {"latest_medieval_devices.h5", "dev.h5"}};
  for (size_t i = 0; i < pairs.size(); ++i) {
    // What the user wrote is no marker.
    const std::string above = fmt::format("test_{}/", i);
    const auto& [training, held_out] = pairs[i];
    folder.write(above + training);
    folder.write(above + held_out);
    for (const std::string& path : {above, above + "*"}) {
      EXPECT_THAT(find({path}), ElementsAre(above + training));
      EXPECT_THAT(find({path}, Use::evaluation), ElementsAre(above + held_out));
    }
  }
}

TEST_F(ShardPaths, SearchesSubfoldersAndSkipsWhatIsNoShard) {
  for (const char* name : {"d [1]/b.H5", "d [1]/._b.h5", "d [1]/README.txt", "d [1]/a/x.hdf5"}) folder.write(name);
  std::filesystem::create_directory_symlink(folder.path / "d [1]", folder.path / "d [1]/loop");
  EXPECT_THAT(find({"d [1]", "d [1]/b.H5"}), ElementsAre("d [1]/a/x.hdf5", "d [1]/b.H5"));
}

TEST_F(ShardPaths, SaysWhatIsMissing) {
  folder.write("d/notes.txt");
  EXPECT_THAT(refusal_of([&] { find({"d"}); }), HasSubstr("holds no .hdf5"));
  EXPECT_THAT(refusal_of([&] { find({"d/*.h5"}); }), HasSubstr("run.yaml line 3: train_data: nothing is at"));
  EXPECT_THAT(refusal_of([&] { find({"d\\seq128"}); }), HasSubstr("forward slashes"));
}

}  // namespace
}  // namespace bert::testing
